import { createLogger } from "@treadle/core";
import { tf } from "@treadle/engine";
import { mapTensors, setTraining } from "@treadle/nn";
import { liveBatches } from "./live-batch.js";
import type { ComputedLoss, StepOutput } from "./loss-result.js";
import type { ModelState } from "./model-state.js";
import type { LossPlace, Optimization } from "./optimization.js";
import type { BatchSource } from "./options.js";
import type { Trainer } from "./trainer.js";

interface Rehearsal {
  trainer: Trainer<unknown>;
  loader: BatchSource;
  optimization: Optimization;
  weights: ModelState;
  computeLoss(step: number, batch: unknown, where: LossPlace): ComputedLoss;
}

/** Lets `use` take training steps, and then puts weights, moments, rates and loss scale back as they were. */
export async function rehearse(
  { trainer, loader, optimization, weights, computeLoss }: Rehearsal,
  use: (takeStep: () => Promise<StepOutput>) => Promise<void>,
): Promise<void> {
  const logger = createLogger({ level: "silent" });
  async function* steps(): AsyncGenerator<StepOutput, never> {
    for (let epoch = 0, step = 0; ; epoch++) {
      const before = step;
      for await (const live of liveBatches(loader, { epoch, spans: trainer.spans })) {
        try {
          yield optimization.run({
            step: ++step,
            live,
            batch: live.batch,
            logger,
            computeLoss: (batch, where) => computeLoss(step, batch, where),
          });
        } finally {
          optimization.release();
        }
      }
      if (step === before) throw new Error(`Epoch ${epoch} of data.train gave no batches.`);
    }
  }

  const saved = mapTensors({ model: weights.stateDict(), rest: optimization.stateDict() }, (tensor) =>
    tf.clone(tensor),
  );
  const taken = steps();
  setTraining(trainer.model, true);
  try {
    await use(async () => (await taken.next()).value);
  } finally {
    await taken.return(undefined as never);
    weights.loadStateDict(saved.model);
    optimization.loadStateDict(saved.rest);
    tf.dispose(saved as tf.TensorContainer);
  }
}
