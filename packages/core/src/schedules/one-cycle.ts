import { z } from "zod";
import {
  byGroup,
  clockOptions,
  cosine,
  createClock,
  perGroup,
  type Schedule,
  type ScheduleContext,
} from "./schedule.js";

const momentum = perGroup(z.number().min(0).max(1));

export const oneCycleOptions = z.object({
  maxLr: perGroup(z.number().nonnegative()).describe("The peak, for all groups or for each."),
  pctStart: z.number().min(0).max(1).default(0.3),
  annealStrategy: z.enum(["cos", "linear"]).default("cos"),
  divFactor: z.number().positive().default(25),
  finalDivFactor: z.number().positive().default(1e4),
  cycleMomentum: z.boolean().default(true),
  baseMomentum: momentum.default(0.85),
  maxMomentum: momentum.default(0.95),
  threePhase: z.boolean().default(false),
  ...clockOptions,
});

/** The one-cycle policy of Smith and Topin, "Super-Convergence" (2017), with PyTorch's phase boundaries. */
export function oneCycle(options: z.output<typeof oneCycleOptions>, context: ScheduleContext): Schedule {
  const clock = createClock(options, context);
  const last = clock.total() - 1;
  const peak = options.pctStart * clock.total() - 1;
  const ends = options.threePhase ? [peak, 2 * peak, last] : [peak, last];

  /** Phase i runs from `levels[i]` to `levels[i + 1]`. */
  function along(step: number, levels: number[]): number {
    const time = Math.min(clock.at(step), last);
    const phase = ends.findIndex((end) => time <= end);
    const start = phase === 0 ? 0 : ends[phase - 1];
    const fraction = ends[phase] > start ? (time - start) / (ends[phase] - start) : 1;
    const [from, to] = levels.slice(phase);
    return options.annealStrategy === "cos" ? cosine(from, to, fraction) : from + (to - from) * fraction;
  }

  const maxLr = byGroup("maxLr", options.maxLr, context);
  const schedule: Schedule = (step, group) => {
    const top = maxLr(group);
    const initial = top / options.divFactor;
    const final = initial / options.finalDivFactor;
    return along(step, options.threePhase ? [initial, top, initial, final] : [initial, top, final]);
  };
  if (options.cycleMomentum) {
    const low = byGroup("baseMomentum", options.baseMomentum, context);
    const high = byGroup("maxMomentum", options.maxMomentum, context);
    schedule.momentum = (step, group) => along(step, [high(group), low(group), high(group), high(group)]);
  }
  return schedule;
}
