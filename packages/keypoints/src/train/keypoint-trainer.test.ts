import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buildTrainer, createRng, saveWeights, setSeed, tf, useEngine } from "treadle";
import {
  drawMatches,
  extractKeypoints,
  KeypointTrainer,
  matchingAccuracy,
  matchKeypoints,
  planePairs,
  QuadL2Net,
  reliabilityLoss,
  rgbToRaw,
  sampleNeighborhoods,
  selectKeypoints,
} from "treadle/keypoints";
import { createImage, cropImage, mapImage } from "treadle/media";
import { beforeAll, describe, expect, test } from "vitest";
import { describeOn } from "../../../../test/support/engines.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { collect } from "../../../../test/support/toy.js";

const own = {
  detector: { correspondences: 64, safeRadius: 3 },
  neighborhoods: { queries: 16, border: 7 },
  keypoints: { count: 8 },
};
const common = {
  model: { type: "QuadL2Net", size: "small" },
  data: { train: { type: "PlanePairs", size: 32, length: 6 } },
  seed: 1,
  logLevel: "silent",
};
const tiny = (options) => new KeypointTrainer({ ...common, ...own, ...options });
const weightsOf = ({ model }) =>
  Object.fromEntries(Object.entries(model.stateDict()).map(([path, weight]) => [path, weight.arraySync()]));
const trained = async (trainer) => {
  await trainer.train();
  return trainer;
};
const pairOf = async (size) => (await planePairs({ size })).get(0, { rng: createRng(0), epoch: 0 });

describeOn("native", "KeypointTrainer", () => {
  test("resumes exactly inside each stage and between them", async () => {
    const run = { steps: 7, stage: [2, 4], noiseRampSteps: 6 };
    const outputs = collect(({ output }) => output.metrics);
    const unbroken = await trained(tiny({ ...run, hooks: [outputs] }));
    expect(outputs.values.map((metrics) => Object.keys(metrics).length)).toEqual([2, 2, 3, 3, 6, 6, 6]);

    const runDir = scratchDir();
    const again = collect(({ output }) => output.metrics);
    const stopper = { name: "stopper", afterStep: (trainer) => trainer.stop("test") };
    let resumed: KeypointTrainer;
    for (let step = 0; step < 7; step++)
      resumed = await trained(tiny({ ...run, runDir, resume: "auto", hooks: [again, stopper] }));
    expect(again.values).toEqual(outputs.values);
    expect(weightsOf(resumed)).toEqual(weightsOf(unbroken));
  });
});

describe("on the WASM engine", () => {
  beforeAll(() => useEngine("wasm"));

  test.each([1, 2, 3])("a batch with no usable pair changes nothing but the schedule, in stage %i", async (stage) => {
    const pair = await pairOf(32);
    const train = [pair, { ...pair, depth1: mapImage(pair.depth1, (depth) => depth + 1) }, pair];
    const seen = collect((trainer) => ({
      skipped: trainer.output.skipped,
      lr: trainer.lr,
      weights: weightsOf(trainer),
    }));
    const scheduler = { type: "StepLR", stepSize: 1, gamma: 0.5 };
    await tiny({ data: { train, batchSize: 1, shuffle: false }, scheduler, epochs: 1, stage, hooks: [seen] }).train();
    expect(seen.values.map(({ skipped, lr }) => [skipped, lr])).toEqual([
      [false, 0.1],
      [true, 0.05],
      [false, 0.025],
    ]);
    expect(seen.values[1].weights).toEqual(seen.values[0].weights);
    // Until stage 2 not even weight decay touches the confidence head.
    expect(String(seen.values[2].weights["clf.weight"]) === String(seen.values[0].weights["clf.weight"])).toBe(
      stage === 1,
    );
  });

  test("the noise follows its ramp, and can be turned off", async () => {
    const noiseOf = collect(({ output: { outputs } }) =>
      tf.tidy(() => outputs.noisyInput0.sub(outputs.input0).square().mean().arraySync()),
    );
    const run = { stage: 3, augment: false, hooks: [noiseOf] };
    await tiny({ ...run, steps: 2, noise: { gain: 1 } }).train();
    await tiny({ ...run, steps: 1, noise: { gain: 1 }, noiseRampSteps: 0 }).train();
    await tiny({ ...run, steps: 1, noise: false }).train();
    const [start, full, atOnce, off] = noiseOf.values;
    expect([start > 0, full > 30 * start, atOnce > 30 * start, off]).toEqual([true, true, true, 0]);
  });

  test("a config trains and evaluates, and pictures reach TensorBoard", async () => {
    const runDir = scratchDir();
    const data = { ...common.data, val: common.data.train, microBatchSize: 1 };
    const trainer = await trained(
      buildTrainer({ ...common, data, trainer: { type: "KeypointTrainer", ...own, stage: 3 }, steps: 1, runDir }),
    );
    expect((await trainer.evaluate()).noisyAccuracy).toBeGreaterThanOrEqual(0);
    const events = readFileSync(
      join(
        runDir,
        readdirSync(runDir).find((name) => name.startsWith("events")),
      ),
      "latin1",
    );
    const names = ["keypoints", "scores", "confidence", "noisyKeypoints", "noisyScores", "noisyConfidence", "mask"];
    for (const name of names) for (const side of [0, 1]) expect(events).toContain(`image${side}/${name}`);
    expect(events.split("\x89PNG")).toHaveLength(15);
  });

  test("starting weights may lack the confidence head, and nothing else", async () => {
    const folder = scratchDir();
    const model = new QuadL2Net({ size: "small" });
    const startFrom = async (children) => {
      const weights = join(folder, `${children.join()}.safetensors`);
      await saveWeights(model, weights, { children });
      const trainer = tiny({ weights, steps: 1 });
      await trainer.prepare();
      return weightsOf(trainer);
    };
    expect(await startFrom(["convs", "norms", "peakiness", "clf"])).toEqual(weightsOf({ model }));
    expect((await startFrom(["convs", "norms", "peakiness"]))["convs.8.weight"]).toEqual(
      model.convs[8].weight.arraySync(),
    );
    await expect(startFrom(["convs", "norms", "clf"])).rejects.toThrow(/peakiness/);
  });

  test("bad options and samples are named", async () => {
    expect(() => tiny({ detector: { type: "L2NET" } })).toThrow(/detector.type: .*HARD_CONTRASTIVE.*got "L2NET"/);
    expect(() => tiny({ detector: { correspondences: 8193 } })).toThrow(/correspondences: .*8192/);
    expect(() => tiny({ stage: [5, 2] })).toThrow(/no later than stage 3/);
    expect(() => tiny({ neighbourhoods: {} })).toThrow(/neighbourhoods: unknown option.*neighborhoods/);
    const pair = await pairOf(32);
    const trainOn = (sample, options) => tiny({ data: { train: [sample] }, ...options }).train();
    await expect(trainOn({ ...pair, pose: [[1], [0], [0]] })).rejects.toThrow(/pose: expected a flat list of 12/);
    await expect(trainOn({ ...pair, image1: createImage({ width: 30, height: 32 }) })).rejects.toThrow(
      /image1: .*Resize it/,
    );
    await expect(trainOn(pair, { model: { type: "MLP", sizes: [1, 1] } })).rejects.toThrow(/model: expected/);
  });

  test("no queries give a reliability loss of 0, with finite gradients", () => {
    const sample = sampleNeighborhoods([{ positions0: [], positions1: [] }], { height: 32, width: 32, queries: 4 });
    const lossOf = (descriptors) =>
      reliabilityLoss(new Array(2).fill({ descriptors, confidence: tf.ones([1, 8, 8, 1]) }), sample);
    const { value, grad } = tf.valueAndGrad(lossOf)(tf.zeros([1, 8, 8, 4]));
    expect([value.arraySync(), grad.abs().sum().arraySync()]).toEqual([0, 0]);
  });

  test("ties survive, and each image has a list of its own length", () => {
    const maps = tf.buffer([2, 4, 4, 1]);
    for (const column of [1, 2]) maps.set(1, 0, 1, column, 0);
    const none = { positions: [], scores: [] };
    expect(selectKeypoints(maps.toTensor(), { border: 1 })).toEqual([
      {
        positions: [
          [1, 1],
          [1, 2],
        ],
        scores: [1, 1],
      },
      none,
    ]);
  });

  test.each(["rgb", "gray", "raw", "raw-demosaic", "raw-gray"])(
    "a shifted photograph of odd size is matched through %s",
    async (inputType) => {
      setSeed(0);
      const model = new QuadL2Net({ size: "small", inputType });
      const { image0 } = await pairOf(112);
      const [first, second] = [0, 8].map((left) => cropImage(image0, { left, top: 0, width: 101, height: 87 }));
      const before = tf.memory().numTensors;
      const matches = matchKeypoints(
        ...[first, second].map((image) => extractKeypoints(model, image, { threshold: 0, count: 60 })),
      );
      expect(tf.memory().numTensors).toBe(before);
      const { accuracy, correct } = matchingAccuracy(
        matches,
        { homography: [1, 0, -8, 0, 1, 0, 0, 0, 1] },
        { tolerance: 1 },
      );
      expect(accuracy).toBeGreaterThan(0.6);
      expect(correct).toBeGreaterThan(10);
    },
  );

  test("dim images are brightened, blank ones have no matches, and sizes are limited", async () => {
    const model = new QuadL2Net({ size: "small" });
    const { image0 } = await pairOf(48);
    const pointsOf = (image, options) => extractKeypoints(model, image, { threshold: 0, count: 5, ...options }).points;
    const [dim, dimmer] = [0.2, 0.05].map((scale) => mapImage(image0, (value) => value * scale));
    expect(pointsOf(dim)).toHaveLength(5);
    expect(pointsOf(dimmer)).toEqual(pointsOf(dim));
    expect(pointsOf(rgbToRaw(dim), { exposure: 5 ** 2.2 })).toEqual(pointsOf(image0, { exposure: 1 }));
    const grey = { data: new Float32Array(1024).map((_, at) => Math.sin(at * at) ** 2), shape: [32, 32, 1] };
    const thrice = { data: new Float32Array(3072).map((_, at) => grey.data[Math.floor(at / 3)]), shape: [32, 32, 3] };
    expect(pointsOf(grey)).toHaveLength(5);
    expect(pointsOf(grey)).toEqual(pointsOf(thrice));
    expect(() => pointsOf({ ...thrice, data: thrice.data.map((value) => 255 * value) })).toThrow(/Divide bytes/);
    expect(() => pointsOf("left.png")).toThrow(/readImage/);
    const blank = extractKeypoints(model, createImage({ width: 32, height: 32 }));
    expect(matchKeypoints(blank, blank)).toEqual([]);
    expect(() => pointsOf(createImage({ width: 9, height: 32 }))).toThrow(/10 pixels a side.*got 9 by 32/);
    expect(() => pointsOf({ mosaic: createImage({ width: 4098, height: 4096, channels: 1 }) })).toThrow(/16777216/);
  });

  test("matches are mutual, judged by a disparity map, and drawn", () => {
    const keypoints = (angles, points) => ({
      points,
      descriptors: {
        data: Float32Array.from(angles.flatMap((angle) => [Math.cos(angle), Math.sin(angle)])),
        shape: [angles.length, 2],
      },
    });
    const matches = matchKeypoints(
      keypoints(
        [0, 0.3, 2, 4],
        [
          [10, 2],
          [0, 0],
          [10, 9],
          [3, 15],
        ],
      ),
      keypoints(
        [4, 2, 0.1],
        [
          [3, 15],
          [9, 9],
          [8, 2],
        ],
      ),
    );
    expect(matches.map(({ index0, index1 }) => [index0, index1])).toEqual([
      [0, 2],
      [2, 1],
      [3, 0],
    ]);
    const image = createImage({ width: 16, height: 18 });
    const truth = { disparity: createImage({ width: 16, height: 18, channels: 1, fill: 5 }) };
    truth.disparity.data.fill(0, 15 * 16);
    expect(matchingAccuracy(matches, truth)).toEqual({
      accuracy: 0.5,
      correct: 1,
      judged: 2,
      errors: [3, 4, Number.NaN],
    });
    expect(matchingAccuracy([], truth).accuracy).toBe(0);
    expect(() => matchingAccuracy(matches, { disparity: createImage({ width: 4, height: 4, channels: 1 }) })).toThrow(
      /outside/,
    );
    const { data, shape } = drawMatches(image, image, matches, { truth });
    const isRed = ([x, y]) => data[3 * (y * shape[1] + x)] > 0.9;
    expect(
      [
        [10, 2],
        [24 + 8, 2],
        [10, 9],
        [24 + 9, 9],
      ].map(isRed),
    ).toEqual([false, false, true, true]);
  });
});
