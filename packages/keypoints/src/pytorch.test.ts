import { readFileSync } from "node:fs";
import { tf } from "treadle";
import {
  averagePrecision,
  detectorLoss,
  extractKeypoints,
  KeypointTrainer,
  noiseReliabilityLosses,
  noiseScoreLoss,
  prepareInputs,
  QuadL2Net,
  reliabilityLoss,
  sampleNeighborhoods,
  selectKeypoints,
  warpPair,
} from "treadle/keypoints";
import { expect, test } from "vitest";
import { describeEngines } from "../../../test/support/engines.js";

const oracle = JSON.parse(readFileSync(new URL("../../../test/oracles/keypoints.json", import.meta.url), "utf8"));

function values(seed, shape, low = 0, high = 1) {
  let state = seed * 7919 + 12345;
  const length = shape.reduce((a, b) => a * b);
  const data = Float32Array.from({ length }, () => {
    state = (state * 48271) % 2147483647;
    return low + ((high - low) * state) / 2147483647;
  });
  return { data, shape };
}

const tensor = (...given) => tf.tensor(values(...given).data, given[1]);
const images = (seed, [count, ...shape]) => {
  const { data } = values(seed, [count, ...shape]);
  const size = data.length / count;
  return Array.from({ length: count }, (_, at) => ({ data: data.slice(at * size, (at + 1) * size), shape }));
};

/** Compares the norm and the six projections that the oracle stores, relative to the norm. */
function expectDigest(given, expected, tolerance = 2e-4) {
  const data = given instanceof tf.Tensor ? given.dataSync() : given;
  const dot = (other) => data.reduce((sum, value, at) => sum + value * other[at], 0);
  const digest = [Math.sqrt(dot(data)), ...[0, 1, 2, 3, 4, 5].map((k) => dot(values(900 + k, [data.length], -1).data))];
  for (const [at, value] of digest.entries())
    expect(Math.abs(value - expected[at])).toBeLessThan(tolerance * expected[0] + 1e-9);
}

function expectLoss(lossOf, variables, expected, tolerance) {
  const { value, grads } = tf.variableGrads(lossOf, variables);
  expect(value.dataSync()[0] / expected.loss || 1).toBeCloseTo(1, 4);
  expect(value.dataSync()[0]).toBeCloseTo(expected.loss, 3);
  for (const [at, variable] of variables.entries())
    expectDigest(grads[variable.name] ?? tf.zerosLike(variable), expected.gradients[at], tolerance);
}

function network(inputType = "raw-demosaic") {
  const model = new QuadL2Net({ size: "small", inputType });
  for (const [at, weight] of model.trainableVariables().entries())
    weight.assign(tensor(100 + at, weight.shape, -0.1, 0.1));
  return model;
}

const features = (seed, batch) => ({
  descriptors: tf.variable(tensor(1, [batch, 10, 12, 6], -1).add(tensor(seed, [batch, 10, 12, 6], -0.3, 0.3))),
  scores: tf.variable(tensor(seed + 1, [batch, 40, 48, 1])),
  confidence: tf.variable(tensor(seed + 2, [batch, 10, 12, 1])),
});

function points(seed, count) {
  const [rows, columns] = [values(seed, [count], 8, 32).data, values(seed + 1, [count], 8, 40).data];
  const positions0 = [...rows].flatMap((row, at) => [row, columns[at]]).map(Math.floor);
  const shifts = values(seed + 2, [count, 2], -1.5, 1.5).data;
  return { positions0, positions1: positions0.map((value, at) => value + shifts[at]) };
}

function geometry() {
  const [depth0, depth1] = [0, 1].map((k) => {
    const { data, shape } = values(50 + k, [32, 32, 1], 1.94 + k / 10, 2.06 + k / 10);
    const holes = values(60 + k, shape).data;
    return { data: data.map((depth, at) => (holes[at] > 0.1 ? depth : 0)), shape };
  });
  return { ...oracle.cameras, depth0, depth1 };
}

test("the warp agrees with NumPy's, with and without the test for occlusion", () => {
  for (const [name, { indices, positions0, positions1 }] of Object.entries(warpPair(geometry()))) {
    expect([...indices]).toEqual(oracle.warp[name].indices);
    expect([...positions0]).toEqual([...indices].flatMap((index) => [index >> 5, index & 31]));
    expectDigest(positions1, oracle.warp[name].positions1, 1e-6);
  }
});

const NO_NOISE = { ratio: 1, gain: 1e-9, readScale: 0, rowStd: 0 };

test.each(Object.keys(oracle.inputs))(
  "the input type %s agrees with PyTorch's, clean and through the sensor",
  (inputType) => {
    const photographs = images(7, [2, 6, 8, 3]);
    const { clean, noisy } = prepareInputs(photographs, { inputType, noise: NO_NOISE });
    for (const [at, batch] of [clean, noisy].entries())
      expectDigest(
        batch.flatMap(({ data }) => [...data]),
        oracle.inputs[inputType][at],
      );
    expect(photographs).toEqual(images(7, [2, 6, 8, 3]));
  },
);

describeEngines("against PyTorch", () => {
  test("the network, its gradients and its running statistics", () => {
    const model = network();
    const mapsOf = (training) => {
      const { descriptors, scores, confidence } = model.apply(tensor(2, [2, 18, 22, 3]), { training });
      return [descriptors, scores, confidence];
    };
    let kept = [];
    const probe = () => {
      kept = mapsOf(true).map(tf.keep);
      return tf.addN(kept.map((map, at) => map.mul(tensor(3 + at, map.shape, -1)).sum()));
    };
    expectLoss(probe, model.trainableVariables(), oracle.network);
    for (const [at, map] of kept.entries()) expectDigest(map, oracle.network.training[at]);
    for (const [at, { movingMax }] of model.peakiness.entries())
      expect(movingMax.arraySync()).toBeCloseTo(oracle.network.maxima[at], 5);
    for (const [at, map] of mapsOf(false).entries()) expectDigest(map, oracle.network.evaluation[at]);
  });

  test.each(oracle.detector)("the detector loss with $options", ({ options, ...expected }) => {
    const [first, second] = [features(10, 3), features(20, 3)];
    const pairs = [points(30, 40), points(33, 31), points(36, 55)];
    let accuracy: tf.Tensor;
    const lossOf = () => {
      const result = detectorLoss(first, second, pairs, { ...options, correspondences: 64 });
      expect(result.usablePairs).toBe(2);
      accuracy = tf.keep(result.accuracy);
      return result.loss;
    };
    expectLoss(lossOf, [first, second].flatMap(Object.values), expected, 1e-3);
    expect(accuracy.arraySync()).toBeCloseTo(expected.accuracy, 5);
  });

  test("the reliability losses and the score loss", () => {
    const [clean, noisy] = [
      [10, 20],
      [70, 80],
    ].map((seeds) => seeds.map((seed) => features(seed, 2)));
    const pairs = [points(30, 24), points(33, 24)].map(({ positions0, positions1 }) => ({
      positions0: [...positions0, 3, 20, 10, 10, 30, 38],
      positions1: [...positions1, 3.5, 20, -2, 10, 38.5, 46.25],
    }));
    const draw = (more) => sampleNeighborhoods(pairs, { height: 40, width: 48, border: 8, queries: 30, ...more });
    const [flat, all] = [clean, [...clean, ...noisy]].map((maps) => maps.flatMap(Object.values));
    const { reliability } = oracle;
    expectLoss(() => reliabilityLoss(clean, draw()), flat, reliability.default);
    expectLoss(() => reliabilityLoss(clean, draw(), { plain: true }), flat, reliability.plain);
    expectLoss(() => reliabilityLoss(clean, draw({ distractors: false }), { base: 0.5 }), flat, reliability.alone);
    for (const name of ["reliable", "robust"])
      expectLoss(() => noiseReliabilityLosses(clean, noisy, draw())[name], all, reliability[name]);
    const maps = [clean[0].scores, noisy[0].scores];
    expectLoss(() => noiseScoreLoss(...maps, { count: 20 }).loss, maps, oracle.score);
  });

  test("average precision at its check values", () => {
    const precision = averagePrecision(
      tf.tensor([0.9, 1, 0.5, -1]),
      tf.tensor([
        [0.5, -0.2],
        [1, 0],
        [0.9, 0.1],
        [0, 0.5],
      ]),
    );
    expect(precision.arraySync()).toEqual([1, 0.5, 0.416667, 1 / 3].map((value) => expect.closeTo(value, 5)));
  });

  test("the choice of keypoints, and extraction from a photograph", () => {
    for (const { options, positions } of oracle.selection) {
      expect(selectKeypoints(tensor(11, [2, 40, 48, 1]), options).map((each) => each.positions)).toEqual(positions);
    }
    const { points, scores, descriptors } = extractKeypoints(network(), values(6, [40, 48, 3]), {
      count: 12,
      threshold: 0,
    });
    expect(points).toEqual(oracle.inference.points);
    expect(scores).toEqual(oracle.inference.scores.map((score) => expect.closeTo(score, 5)));
    expectDigest(descriptors.data, oracle.inference.descriptors);
  });

  test.each([1, 2, 3])("the whole loss of stage %i, and its gradients", async (stage) => {
    const [first, second] = [8, 9].map((seed) => images(seed, [2, 32, 32, 3]));
    const model = network("rgb");
    const { loss, gradients } = oracle.stages[stage - 1];
    const compare = (trainer) => {
      expect(trainer.output.loss).toBeCloseTo(loss, 4);
      const found = trainer.gradients();
      const parameters = model.namedWeights().filter(({ trainable }) => trainable);
      // The sensor's rounding may tip a maximum or a ReLU in stage 3.
      for (const [at, { path }] of parameters.entries())
        expectDigest(found[path] ?? [0], gradients[at], stage === 3 ? 2e-2 : 2e-3);
    };
    const trainer = new KeypointTrainer({
      model,
      data: { train: [0, 1].map((at) => ({ ...geometry(), image0: first[at], image1: second[at] })) },
      stage,
      steps: 1,
      seed: 0,
      augment: false,
      noise: NO_NOISE,
      neighborhoods: { border: 8, queries: 256 },
      logLevel: "silent",
      hooks: [{ name: "compare", afterStep: compare }],
    });
    await trainer.train();
    expect(trainer.step).toBe(1);
  });
});
