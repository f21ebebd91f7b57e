import { readFileSync } from "node:fs";
import {
  buildOptimizer,
  buildScheduler,
  clipGradients,
  computeGradients,
  gradientNorm,
  LossScaler,
  OPTIMIZERS,
  Trainer,
  tf,
  z,
} from "treadle";
import { expect, test } from "vitest";
import { describeEngines, describeOn } from "../../../../test/support/engines.js";

const oracle = JSON.parse(readFileSync(new URL("../../../../test/oracles/optimizers.json", import.meta.url), "utf8"));
const variables = (values) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, tf.variable(tf.tensor(value))]));
const flat = (model) => Object.values(model).flatMap((variable) => [...variable.dataSync()]);
const lossOf = ({ w1, b1, w2 }, x, y) => x.matMul(w1).add(b1).tanh().matMul(w2).sub(y).square().mean();
const farthest = (a, b) => Math.max(...a.map((value, index) => Math.abs(value - b[index])));
// PyTorch runs Muon's iteration in bfloat16.
const tolerance = ({ type }) => (type === "Muon" ? 8e-3 : 1e-5);

class Fit extends Trainer {
  computeLoss({ x, y }) {
    return { loss: lossOf(this.model, x, y) };
  }
}

describeEngines("optimizers follow PyTorch", () => {
  const train = oracle.x.map((x, index) => ({ x: Float32Array.from(x), y: Float32Array.from(oracle.y[index]) }));

  test.each(oracle.cases)("$optimizer with $extra", async ({ optimizer, extra, final }) => {
    const model = variables(oracle.initial);
    const pieces = extra.scheduler ? { microBatchSize: 3 } : {};
    const lossScale = extra.clipGradNorm !== undefined;
    await new Fit({
      model,
      data: { train, batchSize: 7, ...pieces },
      optimizer,
      ...extra,
      lossScale,
      steps: oracle.steps,
      logLevel: "silent",
    }).train();
    expect(farthest(flat(model), final)).toBeLessThan(tolerance(optimizer));
    expect(farthest(flat(variables(oracle.initial)), final)).toBeGreaterThan(optimizer.type === "Muon" ? 0.02 : 1e-3);
  });

  test("in a hand-written loop, with a scheduler and a scaler that accumulates", () => {
    const {
      optimizer: config,
      extra,
      final,
    } = oracle.cases.find((each) => each.optimizer.type === "AdamW" && each.extra.clipGradNorm === 0.3);
    const [model, x, y] = [variables(oracle.initial), tf.tensor(oracle.x), tf.tensor(oracle.y)];
    const optimizer = buildOptimizer(config, model);
    const scheduler = buildScheduler(extra.scheduler, optimizer, { totalSteps: oracle.steps });
    const scaler = new LossScaler();
    const counts = [];
    for (let step = 0; step < oracle.steps; step++) {
      const half = () => lossOf(model, x, y).div(2);
      expect(scaler.step(half, optimizer, { updateGrad: false })).toBeNull();
      expect(scaler.step(half, optimizer, { clipGradNorm: 0.3 })).toBeGreaterThan(0.3);
      scheduler.step();
      counts.push(tf.memory().numTensors);
    }
    expect(farthest(flat(model), final)).toBeLessThan(1e-5);
    expect(new Set(counts).size).toBe(1);
  });
});

describeOn("wasm", "optimizer parts", () => {
  test("state follows the path, not the order of the gradients", () => {
    const model = variables({ a: 0, b: 0 });
    const optimizer = buildOptimizer({ type: "Adam", lr: 0.1 }, model);
    optimizer.step({ a: tf.scalar(1), b: tf.scalar(-1) });
    optimizer.step({ b: tf.scalar(-1), a: tf.scalar(1) });
    expect(farthest(flat(model), [-0.2, 0.2])).toBeLessThan(1e-5);
  });

  test("a parameter joins the first group that matches, by substring, pattern, predicate or rank", () => {
    const model = variables({ alpha: [1], beta: [[1]], gamma: [1], delta: [1], rest: [[1]] });
    const groups = [
      { match: "alp", lrScale: 0.5 },
      { match: /^(alpha|beta)$/g, lr: 0.2 },
      { match: (path) => path === "gamma", lr: 0 },
      { match: { maxRank: 1 }, type: "Lion", lr: 0.3 },
    ];
    buildOptimizer({ type: "SGD", lr: 0.1, groups }, model).minimize(() =>
      tf.addN(Object.values(model).map((v) => v.sum().mul(2))),
    );
    expect(farthest(flat(model), [0.9, 0.6, 1, 0.7, 0.8])).toBeLessThan(1e-6);
  });

  test.each([
    [
      { type: "SGD", groups: [{ match: "bais" }] },
      /optimizer\.groups\[0\]\.match: "bais" matches no parameter\. The paths are bias/,
    ],
    [
      { type: "SGD", groups: [{ match: "bias", weight_decay: 0 }] },
      /groups\[0\]\.weight_decay.*Did you mean "weightDecay"/,
    ],
    [{ type: "SGD", lr: "fast" }, /optimizer\.lr: expected number; got "fast"/],
    [{ type: "Adamw" }, /Did you mean "AdamW"/],
    [{ type: "SGD", nesterov: true }, /nesterov needs a momentum/],
    [{ type: "Muon" }, /Muon updates matrices, but bias/],
  ])("refuses %j", (config, message) => {
    expect(() => buildOptimizer(config, variables({ bias: [1] }))).toThrow(message);
  });

  test("a user's own rule gets groups and saved state", () => {
    OPTIMIZERS.register("Sum", z.object({ lr: z.number() }), () => ({
      update({ parameter, gradient, state }, { lr }) {
        state("sum").assign(state("sum").add(gradient));
        parameter.assign(parameter.sub(state("sum").mul(lr)));
      },
    }));
    const model = variables({ w: 0 });
    const [first, second] = [0, 1].map(() => buildOptimizer({ type: "Sum", lr: 1 }, model));
    first.step({ w: tf.scalar(1) });
    second.loadStateDict(first.stateDict());
    second.step({ w: tf.scalar(1) });
    expect(flat(model)).toEqual([-3]);
  });

  test("norms of any order, also past float32's squares", () => {
    const gradients = { a: tf.tensor([3, 0]), b: tf.tensor([[-4]]) };
    expect([2, 1, "inf"].map((order) => gradientNorm(gradients, order))).toEqual([5, expect.closeTo(7, 5), 4]);
    expect(gradientNorm([])).toBe(0);
    expect(gradientNorm([tf.tensor([3e30, 4e30])]) / 5e30).toBeCloseTo(1, 5);
    expect(gradientNorm([tf.tensor([1, Number.NaN])], "inf")).toBeNaN();
    const clipped = clipGradients(gradients, { clipGradNorm: 1, clipGradValue: 0.7 });
    expect([clipped.norm, ...flat(clipped.gradients)]).toEqual([5, expect.closeTo(0.6, 5), 0, expect.closeTo(-0.7, 5)]);
  });

  test("the scaler grows, backs off, skips, and does not clip a norm that only the scale made large", () => {
    const model = variables({ w: 0 });
    const optimizer = buildOptimizer({ type: "SGD", lr: 1 }, model);
    const scaler = new LossScaler({ initScale: 1024, growthInterval: 2 });
    const step = (slope) => [
      scaler.step(() => model.w.mul(slope), optimizer, { clipGradNorm: 1 }),
      scaler.scale,
      ...flat(model),
    ];
    expect([0.5, 0.5, Infinity].map(step)).toEqual([
      [0.5, 1024, -0.5],
      [0.5, 2048, -1],
      [Infinity, 1024, -1],
    ]);
  });

  test("computeGradients leaves only what it returns", () => {
    const model = variables({ used: 2, unused: 1 });
    const before = tf.memory().numTensors;
    const { loss, gradients } = computeGradients(model, () => model.used.square());
    expect([loss.arraySync(), Object.keys(gradients), ...flat(gradients)]).toEqual([4, ["used"], 4]);
    expect(tf.memory().numTensors).toBe(before + 2);
  });
});
