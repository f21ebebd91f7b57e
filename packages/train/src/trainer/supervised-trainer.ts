import { ConfigError, z } from "@treadle/core";
import { tf } from "@treadle/engine";
import { LOSSES, type Loss, type LossConfig } from "../losses.js";
import type { ComputedLoss, LossContext } from "./loss-result.js";
import { splitOptions, type TrainerOptions } from "./options.js";
import { Trainer } from "./trainer.js";

/** What `SupervisedTrainer` takes beside a trainer's options. */
export interface SupervisedOptions {
  /** Default: cross-entropy. */
  loss?: Loss | LossConfig;
  /** The field of a sample that the model gets. Default "x". */
  input?: string;
  /** The field that its prediction is compared with. Default "y". */
  target?: string;
}

export const supervisedOptions = z.object({
  loss: z.unknown().default({ type: "CrossEntropyLoss" }),
  input: z.string().default("x"),
  target: z.string().default("y"),
});

/** The trainer for one input, one target and a stock loss, which needs no subclass. Its `outputs` are `{ logits }`. */
export class SupervisedTrainer extends Trainer {
  readonly #loss: Loss;
  readonly #fields: readonly [input: string, target: string];

  constructor(options: TrainerOptions<Record<string, tf.Tensor>> & SupervisedOptions) {
    const [own, rest] = splitOptions(supervisedOptions, options);
    super(rest);
    this.#loss = LOSSES.build(own.loss as LossConfig, undefined, "loss");
    this.#fields = [own.input, own.target];
    if (new.target === SupervisedTrainer) this.entry = { type: "SupervisedTrainer", ...own };
  }

  protected computeLoss(batch: Record<string, tf.Tensor>, { training }: LossContext): ComputedLoss {
    const [x, y] = this.#fields.map((field) => {
      if (batch[field] instanceof tf.Tensor) return batch[field];
      throw new ConfigError(
        `The batch has no tensor "${field}"; its fields are ${Object.keys(batch).join(", ")}. Set the trainer's \`input\` and \`target\`.`,
      );
    });
    const { apply } = this.model as { apply?: (x: tf.Tensor, options: { training: boolean }) => tf.Tensor };
    if (typeof apply !== "function")
      throw new ConfigError("model: a record of variables cannot be called. Subclass Trainer and give computeLoss.");
    const logits = apply.call(this.model, x, { training });
    const result = this.#loss(logits, y);
    return { ...(result instanceof tf.Tensor ? { loss: result } : result), outputs: { logits } };
  }
}
