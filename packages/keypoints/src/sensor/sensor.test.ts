import fc from "fast-check";
import { createRng } from "treadle";
import {
  addSensorNoise,
  drawNoiseParameters,
  photometricAugment,
  prepareInputs,
  rawToRgb,
  rgbToRaw,
} from "treadle/keypoints";
import { createImage, mapImage } from "treadle/media";
import { describe, expect, test } from "vitest";
import { randomPoisson } from "./poisson.js";

const flat = (fill, width = 256, height = 256) => ({ mosaic: createImage({ width, height, channels: 1, fill }) });
const draws = (count, draw) => Array.from({ length: count }, draw);

function moments(values) {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  return { mean, variance: values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / (values.length - 1) };
}

/** 2/λ² (1/(1 + 2λ) - Γ(λ + 1)²/Γ(2λ + 2)), from the Gamma function's tables. */
const TUKEY_VARIANCE = { 0: Math.PI ** 2 / 3, 0.25: 32 * (1 / 1.5 - 0.9064024771 ** 2 / 1.3293403882) };

describe("the noise", () => {
  test.each([
    { level: 2048, ratio: 150, gain: 3, readScale: 0, readShape: 0 },
    { level: 2048, ratio: 150, gain: 3, readScale: 6, readShape: 0.25 },
    { level: 9000, ratio: 50, gain: 0.25, readScale: 4, readShape: 0 },
    { level: 16_000, ratio: 1, gain: 1, readScale: 2, readShape: 0.25 },
  ])("has the stated mean and variance at %o", ({ level, ...given }) => {
    const { ratio, gain, readScale, readShape } = given;
    const raw = flat(level);
    const { mean, variance } = moments(addSensorNoise(raw, createRng(1), { ...given, rowStd: 0 }).mosaic.data);
    const expected = ratio * gain * level + (ratio * readScale) ** 2 * TUKEY_VARIANCE[readShape];
    expect(Math.abs(mean - level)).toBeLessThan((4 * Math.sqrt(expected)) / 256);
    expect(Math.abs(variance / expected - 1)).toBeLessThan(0.025);
    expect(raw.mosaic.data.every((value) => value === level)).toBe(true);
  });

  test("has one offset for each row, and quantisation noise", () => {
    const quiet = { ratio: 10, readScale: 0 };
    const { data } = addSensorNoise(flat(0, 2, 20_000), createRng(2), { ...quiet, rowStd: 3 }).mosaic;
    expect(moments(data).variance / 900).toBeCloseTo(1, 1);
    expect(data.every((value, at) => Math.abs(value - data[at ^ 1]) < 1e-3)).toBe(true);
    const { variance } = moments(addSensorNoise(flat(0), createRng(2), { ...quiet, rowStd: 0 }).mosaic.data);
    expect(variance / ((10 / 14_335) ** 2 / 12)).toBeCloseTo(1, 1);
  });

  test.each([0.3, 4.5, 10, 37, 900])("counts photons by Poisson's law, at a mean of %f", (mean) => {
    const rng = createRng(3);
    const sorted = Float64Array.from(draws(40_000, () => randomPoisson(rng, mean))).sort();
    let [logChance, cumulative, seen, gap] = [-mean, 0, 0, 0];
    for (let count = 0; seen < sorted.length; logChance += Math.log(mean / ++count)) {
      cumulative += Math.exp(logChance);
      while (sorted[seen] <= count) seen++;
      gap = Math.max(gap, Math.abs(seen / sorted.length - cumulative));
    }
    // Kolmogorov and Smirnov's bound at 1%.
    expect(gap).toBeLessThan(1.63 / 200);
  });

  test("draws its parameters from the calibration, and follows the ramp", () => {
    const rng = createRng(4);
    const drawn = draws(10_000, () => drawNoiseParameters(rng));
    const expectMoments = (read, mean, std) => {
      const found = moments(drawn.map(read));
      expect(Math.abs(found.mean - mean) / std).toBeLessThan(0.04);
      expect(Math.abs(Math.sqrt(found.variance) / std - 1)).toBeLessThan(0.03);
    };
    const [low, high] = [Math.log(0.2181895124), Math.log(3)];
    expectMoments(({ ratio }) => ratio, 100, 100 / Math.sqrt(12));
    expectMoments(({ gain }) => Math.log(gain), (low + high) / 2, (high - low) / Math.sqrt(12));
    expectMoments(({ gain, readScale }) => Math.log(readScale) - 0.6558756 * Math.log(gain), 1.0926868, 0.2860472);
    expectMoments(({ gain, rowStd }) => Math.log(rowStd) - 0.4712798 * Math.log(gain), -0.8078959, 0.2436176);
    for (const [bin, odds] of [4, 8, 3, 1, 2].entries()) {
      const share = drawn.filter(({ readShape }) => Math.floor(readShape / 0.05) === bin).length / drawn.length;
      expect(Math.abs(share - odds / 18)).toBeLessThan(0.015);
    }
    const fixed = [0, 0.5, 1].map((ramp) => drawNoiseParameters(createRng(5), { ratio: 101, ramp }).ratio);
    expect(fixed).toEqual([1, 51, 101]);
    const [none, half, full] = [0, 0.5, 1].map((ramp) => drawNoiseParameters(createRng(5), { ramp }));
    expect(none).toEqual({ ...full, ratio: 1 });
    expect(half.ratio).toBeCloseTo((1 + full.ratio) / 2);
  });
});

describe("raw images", () => {
  test("a colour that does not saturate the sensor is developed to itself", () => {
    const channel = fc.double({ min: 0.01, max: 0.68, noNaN: true });
    const property = fc.property(fc.tuple(channel, channel, channel), (fill) => {
      const image = createImage({ width: 4, height: 6, fill });
      return rawToRgb(rgbToRaw(image)).data.every((value, at) => Math.abs(value - image.data[at]) < 1e-4);
    });
    fc.assert(property, { seed: 1 });
  });

  test("a user's ISP is undone before the sensor and applied after it", () => {
    const isp = {
      forward: (image) => mapImage(image, (value) => 2 * value),
      inverse: (image) => mapImage(image, (value) => value / 2),
    };
    const image = createImage({ width: 2, height: 2, fill: 0.9 });
    const raw = rgbToRaw(image, isp);
    expect(raw.mosaic.data[0]).toBeCloseTo(16_383 * 0.45 ** 2.2 + 2048, 2);
    expect(rawToRgb(raw, isp).data[1]).toBeCloseTo(0.9, 5);
    expect(() => rgbToRaw(image, { ...isp, inverse: async (each) => each })).toThrow(
      /isp.inverse: expected it to return an image/,
    );
  });

  test("a flat grey batch is not divided by 0, and bad images are named", () => {
    const image = createImage({ width: 3, height: 3, fill: 0.4 });
    const { clean, noisy } = prepareInputs([image], { inputType: "gray" });
    expect([...clean[0].data]).toEqual(draws(9, () => expect.closeTo(0, 6)));
    expect(noisy).toBe(clean);
    expect(() => prepareInputs([image], { inputType: "raw" })).toThrow(/needs even sides; got 3 by 3/);
    expect(() => prepareInputs([flat(0).mosaic], { inputType: "rgb" })).toThrow(/height, width, 3.*256,256,1/);
    expect(() => prepareInputs([image], { inputType: "grey" })).toThrow(/Did you mean "?gray/);
  });
});

test("photometric augmentation shifts, scales and blurs within its ranges", () => {
  const image = createImage({ width: 7, height: 7, channels: 1, fill: 0.4 });
  image.data[24] = 0.5;
  const rng = createRng(6);
  const results = draws(2000, () => photometricAugment(image, rng).data);
  const range = (values) => [Math.min(...values), Math.max(...values)];
  const near = (...values) => values.map((value) => expect.closeTo(value, 1));
  expect(range(results.map((data) => (255 * (moments(data).mean - moments(image.data).mean)) / 50))).toEqual(
    near(-1, 1),
  );
  expect(range(results.map((data) => data.reduce((sum, value) => sum + value - data[0], 0) / 0.1))).toEqual(
    near(0.3, 1.5),
  );
  // No blur, and each direction with its Gaussian weight: exp(-8/9) beside the centre, and its square diagonally.
  const blurs = results.map((data) =>
    [25, 31, 32, 30].map((at) => Math.round((100 * (data[at] - data[0])) / (data[24] - data[0]))).join(),
  );
  expect(new Set(blurs)).toEqual(new Set(["0,0,0,0", "41,0,0,0", "0,41,0,0", "0,0,17,0", "0,0,0,17"]));
});
