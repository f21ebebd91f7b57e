import { createLogger } from "@treadle/core";
import { tf } from "@treadle/engine";
import { mapTensors, setTraining } from "@treadle/nn";
import type { Assembly } from "./assembly.js";
import { createOptimization } from "./build-parts.js";
import { liveBatches } from "./live-batch.js";
import type { StepOutput } from "./loss-result.js";
import { closeLoader, openLoader } from "./open-loader.js";

/** Lets `use` take training steps, and then puts weights, moments, rates and loss scale back as they were. */
export async function rehearse(
  assembly: Assembly,
  use: (takeStep: () => Promise<StepOutput>) => Promise<void>,
): Promise<void> {
  const { trainer, overrides } = assembly;
  await assembly.assemble(undefined, { trains: true });
  const weights = await assembly.prepare();
  const optimization = createOptimization(trainer, {}, await overrides.buildScaler());
  const loader = await openLoader(trainer, await overrides.buildTrainLoader(), "train");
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
            computeLoss: (batch, where) => assembly.trainingLoss(step, batch, where),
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
    await closeLoader(trainer, loader);
  }
}
