import { join } from "node:path";
import { ConfigError, HOOKS, type Hook, readCheckpoint, type tf, z } from "treadle";
import { readFsc147 } from "../data/read-fsc147.js";
import { CountingModel } from "../models/counting-model.js";
import { type TestCountingOptions, testCounting, testOptions } from "./test-counting.js";

const hookOptions = testOptions.extend({ weights: z.enum(["last", "best"]).default("last") });

/** After training, runs `testCounting` into the run folder's `test`, and logs the scores under `test/`. */
function countingTest({ weights, ...options }: z.output<typeof hookOptions>): Hook {
  return {
    name: "CountingTest",
    after: ["Logger", "Checkpoint"],
    beforeTrain({ model, runDir, hooks }): void {
      if (!(model instanceof CountingModel)) throw new ConfigError("it needs a CountingModel.");
      if (weights === "best" && (runDir === undefined || !hooks.some(({ name }) => name === "Evaluator"))) {
        throw new ConfigError('weights: "best" needs a runDir and data.val.');
      }
      const { root, split, images, annotations, splits, classes } = options;
      readFsc147({ root, split, images, annotations, splits, classes });
    },
    async afterTrain(trainer): Promise<void> {
      const { runDir, storage } = trainer;
      // A run that a signal stops has no time for this.
      if (trainer.rank !== 0 || trainer.stopReason?.startsWith("SIG")) return;
      const best = weights === "best" ? await readCheckpoint(runDir as string, { checkpoint: "best" }) : undefined;
      const restore = best && trainer.swapWeights(best.state.model as Record<string, tf.Tensor>);
      try {
        const outDir = options.outDir ?? (runDir && join(runDir, "test"));
        const { MAE, RMSE, NAE } = await testCounting(trainer.model as CountingModel, { ...options, outDir });
        storage.nameScope("test", () => storage.putScalars({ MAE, RMSE, NAE }));
        trainer.logger.info(`Test: MAE ${MAE.toFixed(3)}, RMSE ${RMSE.toFixed(3)}, NAE ${NAE.toFixed(3)}`);
      } finally {
        restore?.();
        best?.dispose();
      }
    },
  };
}

declare module "treadle" {
  interface HookTypes {
    CountingTest: TestCountingOptions & { weights?: "last" | "best" };
  }
}

HOOKS.register("CountingTest", hookOptions, countingTest);
