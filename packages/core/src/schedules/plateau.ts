import { z } from "zod";
import { ConfigError, didYouMean } from "../errors.js";
import { byGroup, perGroup, type Schedule, type ScheduleContext } from "./schedule.js";

export const plateauOptions = z.object({
  metric: z.string().default("loss").describe("The validation score to watch."),
  mode: z.enum(["min", "max"]).default("min"),
  factor: z.number().nonnegative().lt(1).default(0.1),
  patience: z.int().nonnegative().default(10).describe("Evaluations without improvement that are let pass."),
  threshold: z.number().nonnegative().default(1e-4),
  thresholdMode: z.enum(["rel", "abs"]).default("rel"),
  cooldown: z.int().nonnegative().default(0),
  minLr: perGroup(z.number().nonnegative()).default(0),
  eps: z.number().nonnegative().default(1e-8),
});

/** Lowers the rate when a score stops improving. A score of NaN is no improvement. */
export function plateau(options: z.output<typeof plateauOptions>, context: ScheduleContext): Schedule {
  const { metric, threshold } = options;
  const sign = options.mode === "min" ? -1 : 1;
  const minLr = byGroup("minLr", options.minLr, context);
  let state = { best: null as number | null, bad: 0, cooldown: 0, reductions: 0 };

  function improves(score: number): boolean {
    const best = state.best ?? -sign * Infinity;
    const bar = options.thresholdMode === "rel" ? best * (1 + sign * threshold) : best + sign * threshold;
    return sign * score > sign * bar;
  }

  const schedule: Schedule = (_step, group) => {
    let { lr } = group;
    for (let done = 0; done < state.reductions; done++) {
      const lower = Math.max(lr * options.factor, minLr(group));
      if (lr - lower <= options.eps) break;
      lr = lower;
    }
    return lr;
  };
  schedule.observe = (scores) => {
    if (!Object.hasOwn(scores, metric)) {
      const names = Object.keys(scores);
      throw new ConfigError(
        `ReduceLROnPlateau watches "${metric}", but evaluation gave ${names.join(", ") || "no scores"}.` +
          `${didYouMean(metric, names)} Set its metric option to one of them.`,
      );
    }
    if (improves(scores[metric])) [state.best, state.bad] = [scores[metric], 0];
    else state.bad++;
    if (state.cooldown > 0) [state.cooldown, state.bad] = [state.cooldown - 1, 0];
    if (state.bad > options.patience) {
      state = { best: state.best, bad: 0, cooldown: options.cooldown, reductions: state.reductions + 1 };
    }
  };
  schedule.stateDict = () => ({ ...state });
  schedule.loadStateDict = (saved) => {
    state = { ...state, ...(saved as typeof state) };
  };
  return schedule;
}
