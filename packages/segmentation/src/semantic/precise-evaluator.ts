import {
  CheckpointError,
  ConfigError,
  HOOKS,
  type Hook,
  type LoadedCheckpoint,
  type Outputs,
  readCheckpoint,
  type Trainer,
  z,
} from "treadle";
import { SemanticSegmentationTrainer } from "./semantic-segmentation-trainer.js";
import { type TestOptions, testOptions } from "./test-scenes.js";

/** Options of the hook `PreciseEvaluator`. */
export interface PreciseEvaluatorOptions extends TestOptions {
  /** `"best"` by default: those of the `Checkpoint` hook's best, or the last when it keeps no best. */
  weights?: "best" | "last";
}

/** Runs the trainer's `test` when training has finished, or with an evaluation that no training precedes. */
function preciseEvaluator({ weights, ...options }: PreciseEvaluatorOptions): Hook {
  let trains = false;

  async function test(trainer: Trainer<unknown>): Promise<Record<string, number>> {
    const scores = await semantic(trainer).test(options);
    const figures = Object.entries(scores).map(([name, value]) => `${name} ${value.toFixed(4)}`);
    trainer.logger.info(`Test: ${figures.join(", ") || "the scenes have no labels to score"}`);
    trainer.shared.testScores = scores;
    return scores;
  }

  return {
    name: "PreciseEvaluator",
    after: ["Logger", "Checkpoint"],
    beforeTrain(trainer): void {
      semantic(trainer);
      trains = true;
    },
    async afterEval(trainer, scores): Promise<void> {
      if (!trains) for (const [name, value] of Object.entries(await test(trainer))) scores[`test/${name}`] = value;
    },
    async afterTrain(trainer): Promise<void> {
      // A run that a signal interrupts is not over, and has little time left.
      if (trainer.onAnyRank(/^SIG[A-Z]/.test(trainer.stopReason ?? ""))) return;
      const best = weights === "last" ? undefined : await bestCheckpoint(trainer);
      if (best) trainer.logger.info(`Testing the best checkpoint, of step ${best.step}.`);
      const restore = trainer.swapWeights(best ? scoredWeights(best) : {});
      try {
        const scores = await test(trainer);
        trainer.storage.nameScope("test", () => trainer.storage.putScalars(scores));
      } finally {
        restore();
        best?.dispose();
      }
    },
  };
}

function semantic(trainer: unknown): SemanticSegmentationTrainer {
  if (trainer instanceof SemanticSegmentationTrainer) return trainer;
  throw new ConfigError("PreciseEvaluator needs a SemanticSegmentationTrainer.");
}

async function bestCheckpoint({ runDir, group }: Trainer<unknown>): Promise<LoadedCheckpoint | undefined> {
  if (!runDir) return undefined;
  // Rank 0 may still be writing it.
  group.barrier();
  return readCheckpoint(runDir, { checkpoint: "best" }).catch((error) => {
    if (error instanceof CheckpointError && error.problem === "missing") return undefined;
    throw error;
  });
}

/** The weights that earned the checkpoint its score: the moving average, where evaluations used it. */
function scoredWeights({ state }: LoadedCheckpoint): Outputs {
  const average = (state.hooks as { Ema?: { weights: Outputs; evaluate: boolean } }).Ema;
  return { ...(state.model as Outputs), ...(average?.evaluate && average.weights) };
}

declare module "treadle" {
  interface HookTypes {
    PreciseEvaluator: PreciseEvaluatorOptions;
  }
}

HOOKS.register(
  "PreciseEvaluator",
  testOptions.extend({ weights: z.enum(["best", "last"]).default("best") }),
  preciseEvaluator,
);
