import { computeGradients, tf } from "treadle";
import { expect, test } from "vitest";
import oracle from "../../../../test/oracles/counting.json";
import { describeEngines } from "../../../../test/support/engines.js";
import { sum } from "../../test/folders.js";
import { CountingModel, countingLoss, countObjects, fromTimmNames, MaskedAutoencoder } from "../index.js";

const backbone = {
  imageSize: 16,
  patchSize: 4,
  encoder: { depth: 2, width: 16, heads: 2 },
  decoder: { depth: 2, width: 8, heads: 2 },
};
const parts = { exemplarSize: 32, exemplarWidths: [4, 6, 7], headWidth: 16 };

const waveValues = (shape, phase, scale = 1, shift = 0) =>
  Float32Array.from({ length: tf.util.sizeFromShape(shape) }, (_, i) => scale * Math.sin(0.37 * i * i + phase) + shift);
const wave = (shape, ...rest) => tf.tensor(waveValues(shape, ...rest), shape);
const images = () => wave([2, 16, 16, 3], 1, 0.5, 0.5);
const crops = () => wave([2, 3, 32, 32, 3], 2, 0.5, 0.5);

const counterName = (name) =>
  (fromTimmNames(name) ?? name)
    .replace(/^decoder\./, "")
    .replace("cross.qkv.", "multihead_attn.in_proj_")
    .replace("cross.proj", "multihead_attn.out_proj");

function load(model, weights, rename) {
  const state = weights.map(([name, shape], phase) => [
    rename(name),
    wave(shape, phase, 0.3, Number(shape.length === 1 && name.endsWith("weight"))),
  ]);
  model.loadStateDict(Object.fromEntries(state), { layout: "pytorch" });
  return model;
}

const counter = () =>
  load(new CountingModel({ ...backbone, ...parts, freezeEncoder: false }), oracle.counterWeights, counterName);

function expectClose(got, expected, tolerance = 1e-4) {
  expect(got.length).toBe(expected.length);
  const worst = Math.max(...[...expected].map((value, at) => Math.abs(value - got[at])));
  expect(worst).toBeLessThan(tolerance * Math.max(...expected.map(Math.abs)));
}

function expectOutcome(model, paths, run, expected) {
  tf.tidy(() => {
    const { loss, prediction } = run();
    expectClose(prediction.dataSync(), expected.output);
    expectClose(loss.dataSync(), [expected.loss]);
    const { gradients } = computeGradients(model, () => run().loss);
    const norms = paths.map((path) => Math.sqrt(sum(gradients[path]?.dataSync().map((value) => value ** 2) ?? [])));
    for (const [at, norm] of expected.gradientNorms.entries()) {
      expect(Math.abs(norms[at] - norm), paths[at]).toBeLessThan(1e-3 * norm + 1e-6);
    }
  });
}

describeEngines("the models", () => {
  test.each([false, true])("the autoencoder agrees with PyTorch (normPixLoss %s)", (normPixLoss) => {
    const model = load(new MaskedAutoencoder({ ...backbone, normPixLoss }), oracle.autoencoderWeights, fromTimmNames);
    const paths = oracle.autoencoderWeights.map(([name]) => fromTimmNames(name));
    const run = () => model.forward(images(), { visible: oracle.visible });
    expectOutcome(model, paths, run, oracle.autoencoder[Number(normPixLoss)]);
  });

  test.each([0, 2])("the counter and its loss agree with PyTorch at %i shots", (shots) => {
    const model = counter();
    const run = () => {
      const prediction = model.forward(images(), crops(), shots);
      const mask = wave([16, 16, 1], 4).greater(-0.8).toFloat();
      return { prediction, loss: countingLoss(prediction, wave(prediction.shape, 3), mask) };
    };
    const paths = oracle.counterWeights.map(([name]) => counterName(name));
    expectOutcome(model, paths, run, oracle.counter[shots]);
  });

  test("each image may have its own number of shots", () => {
    const expected = [...oracle.counter[0].output.slice(0, 256), ...oracle.counter[1].output.slice(256)];
    expectClose(
      counter()
        .forward(images(), crops(), tf.tensor([0, 1]))
        .dataSync(),
      expected,
    );
  });

  test("windows, padding, tiles and normalisation agree with PyTorch, and leave no tensor", async () => {
    const model = counter();
    model.stateDict()["head.1.3.bias"].assign(tf.tensor([2]));
    const before = tf.memory().numTensors;
    for (const { height, width, boxes, raw, tiled, divisor } of oracle.counts) {
      const image = { data: waveValues([height, width, 3], 5, 0.5, 0.5), shape: [height, width, 3] };
      const result = await countObjects(model, image, { boxes });
      expect(result.tiled).toBe(tiled);
      expectClose([result.count * result.divisor, sum(result.density.data)], [raw, result.count]);
      if (divisor) expectClose([result.divisor], [divisor]);
      expectClose([(await countObjects(model, image, { boxes, normalize: false })).count], [raw]);
    }
    expect(oracle.counts.map(({ divisor }) => divisor > 1)).toEqual([false, true, false, false]);
    expect(tf.memory().numTensors).toBe(before);
  });

  test("masking hides the given share, anew for each image, and hidden pixels do not reach the prediction", () => {
    const model = new MaskedAutoencoder(backbone);
    const masks = [undefined, 0.5, 0.3].map((maskRatio) => model.forward(images(), { maskRatio }).mask.arraySync());
    expect(masks.map((rows) => sum(rows[1]))).toEqual([12, 8, 5]);
    const { mask, prediction } = model.forward(images(), { visible: oracle.visible });
    const hidden = model.unpatchify(mask.expandDims(-1).tile([1, 1, 48]));
    const spoilt = model.forward(images().add(hidden), { visible: oracle.visible });
    expectClose(spoilt.prediction.dataSync(), prediction.dataSync());
    expect(new Set(masks.flat().map(String)).size).toBeGreaterThan(3);
    expect(() => model.forward(images(), { maskRatio: 0.99 })).toThrow("leaves 1 to 16 patches");
  });

  test("a patch size that is no power of two gives a map of the image's size", () => {
    const model = new CountingModel({ size: "small", imageSize: 28, patchSize: 14, headWidth: 8 });
    expect(model.forward(tf.zeros([1, 28, 28, 3])).shape).toEqual([1, 28, 28, 1]);
  });
});

test("sizes that do not fit are refused by name", () => {
  const build = (options) => () => new CountingModel({ size: "small", ...options });
  expect(build({ imageSize: 60 })).toThrow("imageSize: expected a multiple of patchSize, 8; got 60");
  expect(build({ decoder: { heads: 5 } })).toThrow("decoder.heads");
  expect(build({ headWidth: [8] })).toThrow("3 for patches of 8");
  expect(build({ exemplarSize: 4 })).toThrow("exemplarSize: expected 8 or more");
  expect(() => build()().forward(images())).toThrow("[batch, 64, 64, 3]; got [2,16,16,3]");
  expect(() => counter().forward(images(), crops(), 4)).toThrow("shots from 0 to 3");
});
