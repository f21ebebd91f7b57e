import { z } from "@treadle/core";
import { tf } from "@treadle/engine";
import { flush } from "@treadle/engine/internal";
import { type NamedWeight, namedWeights } from "@treadle/nn";
import type { Trainer } from "../trainer/trainer.js";
import { HOOKS, type Hook } from "./hook.js";

export interface EmaOptions {
  /** How much of the average each update keeps. Default 0.999. */
  decay?: number;
  /** Use at most (1 + n) / (10 + n) for update n, so that the average soon forgets the initial weights. Default false. */
  warmup?: boolean;
  /** Update on every so many applied steps. Default: on each. */
  every?: { steps: number };
  /** Evaluate with the average in place of the trained weights. Default true. */
  evaluate?: boolean;
  /** Default "Ema". */
  name?: string;
}

interface EmaState {
  weights: Record<string, tf.Tensor>;
  applied: number;
  evaluate: boolean;
}

const emaOptions = z.object({
  decay: z.number().min(0).max(1).default(0.999),
  warmup: z.boolean().default(false),
  every: z.strictObject({ steps: z.int().positive() }).default({ steps: 1 }),
  evaluate: z.boolean().default(true),
  name: z.string().default("Ema"),
});

/** An exponential moving average of the model's float weights and buffers, from their values as training starts. */
function ema({ decay, warmup, every, evaluate, name }: z.output<typeof emaOptions>): Hook {
  let tracked: NamedWeight[] = [];
  let averages: Record<string, tf.Tensor> = {};
  let applied = 0;

  function start({ model }: Trainer<unknown>): void {
    tracked = namedWeights(model).filter(({ variable }) => variable.dtype === "float32");
    for (const { path, variable } of tracked) averages[path] ??= tf.keep(tf.clone(variable));
  }

  return {
    name,
    before: ["Evaluator"],
    beforeTrain: start,
    afterStep({ output }): void {
      if (output.skipped || ++applied % every.steps !== 0) return;
      const updates = applied / every.steps;
      const keep = warmup ? Math.min(decay, (1 + updates) / (10 + updates)) : decay;
      tf.tidy(() => {
        const rate = tf.scalar(1 - keep);
        for (const { path, variable } of tracked) {
          const old = averages[path];
          // In this form, the average of a weight that never moves keeps its exact bits.
          averages[path] = tf.keep(tf.add(old, tf.mul(tf.sub(variable, old), rate)));
          old.dispose();
        }
      });
      // Whatever reads a value next, such as a save, must not decide how this work is cut into functions.
      flush();
    },
    beforeEval(trainer): void {
      if (evaluate) trainer.swapWeights(averages);
    },
    stateDict: (): EmaState => ({ weights: { ...averages }, applied, evaluate }),
    loadStateDict(state: EmaState): void {
      const old = averages;
      averages = Object.fromEntries(
        Object.entries(state.weights).map(([path, value]) => [path, tf.keep(tf.clone(value))]),
      );
      applied = state.applied;
      tf.dispose(old);
    },
  };
}

declare module "@treadle/core" {
  interface HookTypes {
    Ema: EmaOptions;
  }
}

HOOKS.register("Ema", emaOptions, ema);
