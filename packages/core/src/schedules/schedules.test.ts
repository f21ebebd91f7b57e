import { readFileSync } from "node:fs";
import fc from "fast-check";
import { SCHEDULERS, withWarmup } from "treadle/core";
import { expect, test } from "vitest";

const oracle = JSON.parse(readFileSync(new URL("../../../../test/oracles/schedules.json", import.meta.url), "utf8"));
const base = { index: 0, lr: 1 };
const rates = (config, context, steps) => steps.map((step) => SCHEDULERS.build(config, context)(step, base));

test.each(oracle.cases.map((each) => [JSON.stringify(each.config), each.totalSteps, each]))(
  "%s over %i steps follows PyTorch, rebuilt from its state at every step",
  (_, totalSteps, { config, lr, momentum, scores }) => {
    let state: unknown;
    for (let step = 0; step < totalSteps; step++) {
      const schedule = SCHEDULERS.build(config, { totalSteps, stepsPerEpoch: oracle.stepsPerEpoch, groups: 2 });
      if (state) schedule.loadStateDict(state);
      for (const [index, initial] of oracle.rates.entries()) {
        const group = { index, lr: initial };
        expect(Math.abs(schedule(step, group) - lr[step][index])).toBeLessThanOrEqual(1e-10 * lr[step][index]);
        if (momentum) expect(schedule.momentum(step, group)).toBeCloseTo(momentum[step][index], 10);
        else expect(schedule.momentum).toBeUndefined();
      }
      if (scores) schedule.observe({ loss: Number(scores[step]) });
      state = structuredClone(schedule.stateDict?.());
    }
  },
);

test("the comparison covers every registered schedule", () => {
  expect([...new Set(oracle.cases.map(({ config }) => config.type))].sort()).toEqual(SCHEDULERS.names());
});

test("one-cycle stays in range for any length and split, and holds its last rate past the end", () => {
  const split = fc.constantFrom(0, 0.1, 0.25, 0.3, 0.5, 0.9, 1);
  const property = fc.property(
    fc.integer({ min: 1, max: 12 }),
    split,
    fc.boolean(),
    (totalSteps, pctStart, threePhase) => {
      const schedule = SCHEDULERS.build({ type: "OneCycleLR", maxLr: 1, pctStart, threePhase }, { totalSteps });
      for (let step = 0; step < totalSteps; step++) {
        expect(schedule(step, base)).toBeGreaterThan(0);
        expect(schedule(step, base)).toBeLessThanOrEqual(1 + 1e-12);
        expect(schedule.momentum(step, base)).toBeGreaterThan(0.8499);
      }
      expect(schedule(totalSteps + 50, base)).toBe(schedule(totalSteps - 1, base));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("edges of milestones, warm-ups and ends", () => {
  const run = { totalSteps: 100 };
  expect(rates({ type: "MultiStepLR", milestones: [0.07], gamma: 0.5 }, run, [6, 7])).toEqual([1, 0.5]);
  expect(rates({ type: "MultiStepWithWarmupLR", milestones: [], warmupRate: 0 }, run, [0])).toEqual([1]);
  expect(rates({ type: "WarmupCosineLR", warmupSteps: 10, minLr: 0.1 }, run, [0, 10, 500])).toEqual([0, 1, 0.1]);
  expect(rates({ type: "WarmupLR", warmupSteps: 4 }, {}, [0, 1, 3, 9])).toEqual([0.25, 0.5, 1, 1]);
  expect(rates({ type: "PolyLR" }, run, [500])).toEqual([0]);
  expect(rates({ type: "CosineAnnealingLR" }, run, [150])).toEqual([0]);
});

test("a warm-up passes on the scores and the state of what it wraps", () => {
  const warmed = withWarmup(SCHEDULERS.build({ type: "ReduceLROnPlateau", patience: 0 }, {}), 2);
  for (const loss of [1, 1]) warmed.observe({ loss });
  expect([warmed(0, base), warmed(5, base)]).toEqual([0.05, 0.1]);
  expect(warmed.stateDict()).toMatchObject({ reductions: 1 });
  expect(() => warmed.observe({ Loss: 1 })).toThrow(/watches "loss".*Did you mean "Loss"/);
});

test.each([
  [{ type: "PolyLR" }, {}, /length of the run is not known/],
  [{ type: "PiecewiseConstantLR", periods: [1] }, {}, /steps in an epoch are not known/],
  [{ type: "MultiStepLR", milestones: [30, 60] }, { totalSteps: 90 }, /fractions of the run.*interval: "epoch"/],
  [{ type: "OneCycleLR", maxLr: [1, 2] }, { totalSteps: 9, groups: 3 }, /2 values for 3 parameter groups/],
  [{ type: "WarmupLR", warmupSteps: 1, warmupRate: 0.1 }, {}, /got warmupSteps and warmupRate/],
  [{ type: "WarmupLR", warmupSteps: 1, schedule: { type: "PoliLR" } }, {}, /schedule.type.*Did you mean "PolyLR"/],
  [{ type: "CosineAnnealingLR", T_max: 5 }, {}, /scheduler.T_max: unknown option. Did you mean "tMax"/],
])("%j is refused", (config, context, message) => {
  expect(() => SCHEDULERS.build(config, context)).toThrow(message);
});
