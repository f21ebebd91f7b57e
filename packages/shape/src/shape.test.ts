import { readFileSync } from "node:fs";
import fc from "fast-check";
import { METRICS, tf } from "treadle";
import * as shape from "treadle/shape";
import { describe, expect, test } from "vitest";
import { describeEngines } from "../../../test/support/engines.js";

const { resizing, penalty, clouds, depths } = JSON.parse(readFileSync("test/oracles/shape.json", "utf8"));

function expectClose(actual, expected, tolerance = 1e-5) {
  const values = [...(actual.dataSync?.() ?? actual)];
  const largest = Math.max(...expected.map(Math.abs));
  expect(values.length).toBe(expected.length);
  expect(Math.max(...values.map((value, at) => Math.abs(value - expected[at])))).toBeLessThanOrEqual(
    tolerance * largest,
  );
}

describeEngines("tensors", () => {
  test("masked resizing and its gradient agree with PyTorch, whatever the background holds", () => {
    const mask = tf.tensor(resizing.mask, [2, 6, 7, 1]);
    const spoiled = resizing.values.map((value, at) =>
      resizing.mask[at >> 1] > 0.5 ? value : [NaN, Infinity][at % 2],
    );
    const x = tf.tensor(spoiled, [2, 6, 7, 2]);
    for (const { size, values, mask: kept, gradient } of resizing.cases) {
      const resize = (input) => shape.resizeDepth(input, mask, { height: size[0], width: size[1] });
      expectClose(resize(x).values, values, 1e-6);
      expect([...resize(x).mask.dataSync()]).toEqual(kept);
      expectClose(tf.grad((input) => resize(input).values.sin().sum())(x), gradient);
    }
  });

  test("a pixel that is only half inside becomes background", () => {
    const shrink = (resize, mask, options = {}) => {
      const given = [tf.tensor([1, 2, 3, 100], [1, 2, 2, 1]), tf.tensor(mask, [1, 2, 2, 1], "bool")];
      const before = tf.memory().numTensors;
      const result = resize(...given, { height: 1, width: 1, ...options });
      expect(tf.memory().numTensors).toBe(before + 2);
      return [result.values.dataSync()[0], result.mask.dataSync()[0]];
    };
    expectClose(shrink(shape.resizeDepth, [1, 1, 1, 0]), [2, 1]);
    expect(shrink(shape.resizeDepth, [1, 1, 0, 0])).toEqual([20, 0]);
    expect(shrink(shape.resizeCoordinates, [1, 1, 0, 0])).toEqual([0, 0]);
    expect(shrink(shape.resizeDepth, [0, 0, 0, 0], { background: -1 })).toEqual([-1, 0]);
    expect(() => shape.resizeDepth(tf.ones([1, 3, 4, 4]), tf.ones([1, 1, 4, 4]), { height: 2, width: 2 })).toThrow(
      /Channels come last/,
    );
    expect(() => shrink(shape.resizeDepth, [1, 1, 1, 1], { height: 0.5 })).toThrow(/height/);
  });

  test("the gradient penalty and its own gradient agree with PyTorch", () => {
    const inputs = [
      tf.tensor(penalty.x, [3, 5, 5, 2]),
      tf.tensor(penalty.kernel, [3, 3, 2, 4]),
      tf.tensor(penalty.head, [4, 2]),
    ];
    for (const { count, value, gradients } of penalty.cases) {
      const penalize = (x, kernel, head) =>
        shape.gradientPenalty((input) => {
          const features = tf.conv2d(input, kernel, 2, 1).tanh();
          const score = features.mean([1, 2]).matMul(head).sigmoid();
          return count === 1 ? score : [score, features.square()];
        }, x);
      expectClose(penalize(...inputs), value);
      const actual = tf.grads((...given) => penalize(...given).mean())(inputs);
      for (const [at, expected] of gradients.entries()) expectClose(actual[at], expected, 1e-4);
    }
  });

  test("the penalty of w·x is the squared norm of w, with the gradient 2w", () => {
    const [w, x] = [tf.variable(tf.tensor([3, 4])), tf.ones([3, 2])];
    const before = tf.memory().numTensors;
    const penalize = () => shape.gradientPenalty((input) => input.mul(w).sum(1), x);
    expect(penalize().arraySync()).toEqual([25, 25, 25]);
    expect(tf.memory().numTensors).toBe(before + 1);
    expect(tf.variableGrads(() => penalize().mean(), [w]).grads[w.name].arraySync()).toEqual([6, 8]);
    expect(shape.gradientPenalty(tf.square, tf.tensor([1, 2])).arraySync()).toEqual([4, 16]);
    expect(() => shape.gradientPenalty(() => [], x)).toThrow(/an empty list/);
    expect(() => shape.gradientPenalty(x, x)).toThrow(/a function of x/);
  });

  test("the metrics are means over the samples that count, on any number of ranks", () => {
    const { maps, cases } = depths;
    const batch = (masks) => ({ depth: tf.tensor(masks.map(() => maps.target)), mask: tf.tensor(masks) });
    const [first, second] = [0, 1].map(() => METRICS.build({ type: "Depth" }));
    expect(first.compute().l1_err).toBeNaN();
    first.update(batch([maps.mask, maps.mask.map(() => 0), maps.mask]), {
      depth: tf.tensor([0, 1, 2].map(() => maps.prediction)),
    });
    second.update(batch([maps.mask]), { depth: tf.tensor([maps.target]) });
    first.merge(structuredClone(second.stateDict()));
    expect(first.compute().l1_err).toBeCloseTo((cases[0].scores.l1_err * 2) / 3, 4);
    expect(() => first.update({}, { depth: tf.ones([1, 2]) })).toThrow(/no tensor "depth" in the batch/);

    const chamfer = METRICS.build({ type: "Chamfer" });
    chamfer.update({ points: tf.tensor([clouds.truth]) }, { points: tf.tensor([clouds.prediction]) });
    const expected = clouds.cases[0][1];
    expect(chamfer.compute().chamfer_acc).toBeCloseTo(expected.accuracy, 6);
    expect(chamfer.compute()["f_score@0.1"]).toBeCloseTo(expected.fScores[0.1], 6);
    chamfer.update({ points: tf.ones([1, 2, 3]) }, { points: tf.fill([1, 2, 3], NaN) });
    expect(chamfer.compute().chamfer).toBeNaN();
  });
});

describe("chamfer distance", () => {
  test.each(clouds.cases)("agrees with SciPy for %j", (options, { fScores, ...distances }) => {
    const actual = shape.chamferDistance(clouds.prediction, clouds.truth, options);
    for (const [name, value] of Object.entries(distances)) expect(actual[name]).toBeCloseTo(value, 6);
    for (const [name, value] of Object.entries(fScores)) expect(actual.fScores[name]).toBeCloseTo(value, 9);
  });

  test("counts only distances strictly below a threshold", () => {
    const scores = shape.chamferDistance([[0, 0, 0]], [[3, 4, 0]], { normalize: false, thresholds: [5, 5.1] });
    expect(scores).toEqual({ accuracy: 5, completeness: 5, chamfer: 5, fScores: { 5: 0, 5.1: 1 } });
  });

  test("is symmetric, and aligning never makes it infinite, even on lines and single points", () => {
    const cloud = fc.array(fc.array(fc.integer({ min: -2, max: 2 }), { minLength: 3, maxLength: 3 }), {
      minLength: 1,
      maxLength: 6,
    });
    const holds = (a, b) => {
      expect(shape.chamferDistance(a, b).accuracy).toBe(shape.chamferDistance(b, a).completeness);
      expect(shape.chamferDistance(a, b, { align: "icp" }).chamfer).toBeLessThan(Infinity);
    };
    fc.assert(fc.property(cloud, cloud, holds), { seed: 1 });
    expect(shape.chamferDistance([[1, 1, 1]], [[2, 2, 2]], { align: "rotations" }).chamfer).toBe(0);
  });

  test("refuses what is no cloud", () => {
    expect(() => shape.chamferDistance([], [[0, 0, 0]])).toThrow(/prediction: expected one or more points/);
    expect(() => shape.chamferDistance([[0, 0, 0]], [[0, 0]])).toThrow(/truth: .* \[1, 2\]/);
    expect(() => shape.chamferDistance([[0, NaN, 0]], [[0, 0, 0]])).toThrow(/prediction\[0\]: expected finite/);
  });
});

describe("depth errors", () => {
  test.each(depths.cases)("agree with NumPy for $options", ({ options, scores, aligned }) => {
    const actual = shape.depthErrors(depths.maps, options);
    expect(Object.keys(actual.scores)).toEqual(Object.keys(scores));
    expectClose(Object.values(actual.scores), Object.values(scores), 1e-9);
    expectClose(actual.aligned, aligned);
  });

  test("an empty mask, a constant prediction, a negative fit and NaN", () => {
    expect(shape.depthErrors({ prediction: [1, 2], target: [0, 2], mask: [1, 0.5] })).toBeUndefined();
    expect([...shape.depthErrors({ prediction: [0.1, 0.1, 0.1], target: [1, 4, 4] }).aligned]).toEqual([2, 2, 2]);
    const negative = shape.depthErrors({ prediction: [0, 1, 2], target: [100, 100, 1] }, { predicts: "disparity" });
    expect([negative.aligned[0], negative.scores["d>1.953125"]]).toEqual([1e6, 2 / 3]);
    expect(shape.depthErrors({ prediction: [1, NaN], target: [1, 2] }).scores).toMatchObject({
      "d>1.25": 1,
      l1_err: NaN,
    });
    expect(() => shape.depthErrors({ prediction: [1], target: [1, 2] })).toThrow(/lengths 1, 2/);
  });
});

test("the evaluation line", () => {
  const chamfer = { accuracy: 0.1, completeness: 0.2 };
  expect(shape.formatEvaluation({ loss: 0.01234, chamfer, depth: { "d>1.25": 0.5, rmse: 1 / 3 } })).toBe(
    "[eval] loss:1.234e-02 chamfer:0.1000|0.2000|0.1500 d>1.25:0.5000, rmse:0.3333",
  );
  expect(shape.formatEvaluation({ loss: 0, depth: {} })).toBe("[eval] loss:0.000e+00");
  expect(shape.formatEvaluation({ loss: 1e-12 })).toBe("[eval] loss:1.000e-12");
  expect(shape.formatEvaluation({ chamfer })).toBe("[eval] chamfer:0.1000|0.2000|0.1500");
});
