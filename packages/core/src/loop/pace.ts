import { performance } from "node:perf_hooks";
import { z } from "zod";
import { parseOptions } from "../parse-options.js";
import type { TrainerBase } from "./trainer-base.js";

/** How often a hook acts. With several units given, it acts whenever one of them is due. */
export interface Every {
  steps?: number;
  epochs?: number;
  seconds?: number;
}

/**
 * Says when `every` is due. Ask once in `afterStep` and once in `afterEpoch`, on every rank: all get the same answer,
 * and it is yes at most once for a step.
 */
export class Pace {
  /** The schema of an `every` option. */
  static readonly schema: z.ZodType<Every, Every> = z
    .strictObject({
      steps: z.int().positive().optional(),
      epochs: z.int().positive().optional(),
      seconds: z.number().positive().optional(),
    })
    .refine((every) => Object.values(every).some((value) => value !== undefined), "expected steps, epochs or seconds");

  readonly #every: Every;
  #lastStep = -1;
  #lastMs: number | undefined;

  constructor(every: Every) {
    this.#every = parseOptions(Pace.schema, every, "every");
  }

  afterStep(trainer: TrainerBase): boolean {
    const { steps, seconds } = this.#every;
    let due = steps !== undefined && trainer.step % steps === 0;
    if (seconds !== undefined) {
      this.#lastMs ??= performance.now();
      // Clocks differ between ranks.
      due ||= trainer.onAnyRank(performance.now() - this.#lastMs >= seconds * 1000);
    }
    return due && this.#fire(trainer);
  }

  afterEpoch(trainer: TrainerBase): boolean {
    const { epochs } = this.#every;
    const due = epochs !== undefined && (trainer.epoch + 1) % epochs === 0;
    return due && this.#lastStep !== trainer.step && this.#fire(trainer);
  }

  #fire(trainer: TrainerBase): true {
    this.#lastStep = trainer.step;
    this.#lastMs = performance.now();
    return true;
  }
}
