import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildTrainer, inspectCheckpoint, tf } from "treadle";
import { readTable } from "treadle/data";
import { createImage, readImageSize } from "treadle/media";
import { expect, test, vi } from "vitest";
import { describeEngines, describeOn } from "../../../../test/support/engines.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { collect } from "../../../../test/support/toy.js";
import { fscFolder, sum } from "../../test/folders.js";
import {
  CountError,
  CountingModel,
  CountingTrainer,
  countObjects,
  countScores,
  logTestResults,
  MaskedAutoencoderTrainer,
  testCounting,
} from "../index.js";
import { windowStarts } from "../inference/windows.js";

const stack = { depth: 1, width: 8, heads: 2 };
const backbone = { size: "small", imageSize: 16, patchSize: 4, encoder: stack, decoder: stack };
const tiny = { ...backbone, exemplarSize: 8, exemplarWidths: [4], headWidth: 8 };

const boxes = [
  [1, 2, 6, 7],
  [8, 12, 13, 17],
  [0, 0, 9, 9],
];
const points = [
  [4, 3],
  [14, 10],
  [20, 5],
];
const folder = (names = ["a.png", "b.png", "c.png", "d.png"]) =>
  fscFolder(names.map((name, at) => ({ name, points: points.slice(0, at), boxes: boxes.slice(0, at) })));
const weightsOf = (module) => Object.values(module.stateDict()).flatMap((weight) => [...weight.dataSync()]);

function options(root, more = {}) {
  const [type, model] = more.pretrain ? ["Fsc147Images", "MaskedAutoencoder"] : ["Fsc147", "CountingModel"];
  const { pretrain, ...rest } = more;
  return {
    model: { type: model, ...(pretrain ? backbone : tiny) },
    data: { train: { type, root, split: "train" }, val: { type, root, split: "val" }, batchSize: 2 },
    baseLr: 1,
    epochs: 2,
    seed: 3,
    logLevel: "silent",
    ...rest,
  };
}

test("MAE, RMSE and NAE are means over images, however these are divided", () => {
  const scores = countScores([12, 3, 1], [10, 4, 0]);
  expect([scores.MAE, scores.RMSE, scores.NAE].map((value) => value.toFixed(4))).toEqual([
    "1.3333",
    "1.4142",
    "0.1500",
  ]);
  const merged = new CountError().add([12], [10]);
  merged.merge(new CountError().add([3, 1], [4, 0]).stateDict());
  expect(merged.compute()).toEqual(scores);
  expect(countScores([0], [0]).NAE).toBe(0);
});

test("windows start every 128 pixels, and the last is flush", () => {
  expect([300, 384, 512, 656].map((width) => windowStarts(width, 384))).toEqual([
    [0],
    [0],
    [0, 128],
    [0, 128, 256, 272],
  ]);
});

describeEngines("the trainers", () => {
  test("fine-tune from the pre-trained encoder, loosely loaded at another image size and frozen", async () => {
    const [root, runDir] = [await folder(), scratchDir()];
    const first = new MaskedAutoencoderTrainer(options(root, { pretrain: true, runDir, epochs: 1 }));
    await first.train();
    const model = new CountingModel({ ...tiny, imageSize: 24, freezeEncoder: true });
    const head = weightsOf(model.head);
    await new CountingTrainer(
      options(root, { model, weights: { from: runDir, strict: false }, shots: 2, epochs: 1 }),
    ).train();
    expect(weightsOf(model.encoder)).toEqual(weightsOf(first.model.encoder));
    expect(weightsOf(model.head)).not.toEqual(head);
  });
});

describeOn("native", "training", () => {
  test.each([MaskedAutoencoderTrainer, CountingTrainer])("%o resumes exactly, and leaks no tensor", async (Kind) => {
    const [root, runDir] = [await folder(), scratchDir()];
    const pretrain = Kind === MaskedAutoencoderTrainer;
    const tensors = collect(() => tf.memory().numTensors, "afterEpoch");
    const whole = new Kind(options(root, { pretrain, epochs: 8, hooks: [tensors] }));
    await whole.train();
    const stop = { name: "stop", afterStep: (trainer) => trainer.step === 3 && trainer.stop("test") };
    await new Kind(options(root, { pretrain, epochs: 8, runDir, hooks: [stop] })).train();
    const resumed = new Kind(options(root, { pretrain, epochs: 8, runDir, resume: true }));
    await resumed.train();
    expect(weightsOf(resumed.model)).toEqual(weightsOf(whole.model));
    expect(tensors.values.at(-1)).toBe(tensors.values.at(-3));
  });

  test("follows the recipe: rates, shots, and fixed shots in validation", async () => {
    const root = await folder();
    const drawn = async (mosaic) => {
      const model = new CountingModel(tiny);
      const forward = vi.spyOn(model, "forward");
      const rates = collect(({ lr }) => lr);
      const data = { train: { type: "Fsc147", root, split: "train", augment: { mosaic } }, batchSize: 2 };
      const trainer = new CountingTrainer(
        options(root, { model, data, baseLr: undefined, epochs: 12, hooks: [rates] }),
      );
      await trainer.train();
      const shots = () => [...new Set(forward.mock.calls.splice(0).map(([, used]) => used?.shape[1] ?? 0))].sort();
      const training = shots();
      await trainer.evaluate({ data: { type: "Fsc147", root, split: "val", imageSize: 16, exemplarSize: 8 } });
      return { training, validation: shots(), rates: rates.values };
    };
    const { rates, ...shots } = await drawn(0);
    expect(shots).toEqual({ training: [0, 1, 2, 3], validation: [3] });
    expect([0, 10, 20, 22].map((step) => +(rates[step] / ((1e-3 * 2) / 256)).toFixed(6))).toEqual([0, 0.5, 1, 0.5]);
    expect((await drawn(1)).training).toEqual([1, 2, 3]);
  });

  test("runs from a config, keeps the lowest MAE, and tests those weights", async () => {
    const [root, runDir] = [await folder(), scratchDir()];
    const { baseLr, ...config } = options(root, { runDir, epochs: 3 });
    const errors = collect(({ scores }) => scores.values.MAE, "afterEpoch");
    const hooks = [errors, { type: "CountingTest", root, weights: "best", overlays: false }];
    const trainer = buildTrainer({ ...config, trainer: { type: "CountingTrainer", baseLr, shots: 3 }, hooks });
    await trainer.train();
    const best = await inspectCheckpoint(runDir, { checkpoint: "best" });
    expect(best.step).toBe(2 * (errors.values.indexOf(Math.min(...errors.values)) + 1));
    const again = new CountingTrainer({ ...config, resume: "best" });
    await again.prepare();
    const { MAE } = await testCounting(again.model, { root });
    expect(await logTestResults(runDir)).toMatchObject([{ name: "test", MAE }]);
    expect(() => buildTrainer({ ...config, trainer: { type: "CountingTrainer", shots: 4 } })).toThrow("trainer.shots");
    expect(() => new CountingTrainer({ ...config, shot: 1 })).toThrow('Did you mean "shots"');
  });

  test("a test run writes its log, results, scatter and overlays, and names stay text", async () => {
    const [root, outDir] = [await folder(["=1+1.png", "b.png", "b.jpg"]), scratchDir()];
    const model = new CountingModel(tiny);
    await testCounting(model, { root, outDir, overlays: false });
    writeFileSync(join(outDir, "full_b__999.png"), "an earlier overlay");
    const { images, MAE } = await testCounting(model, { root, outDir });
    const rounded = images.map(({ prediction }) => Math.round(prediction));
    expect(images.map(({ count }) => count)).toEqual([0, 1, 2]);
    expect(MAE).toBeCloseTo(sum(images.map(({ prediction }, count) => Math.abs(prediction - count))) / 3, 9);
    const overlays = ["=1+1", "b", "b-2"].map((stem, at) => `full_${stem}__${rounded[at]}.png`);
    const others = ["boxes_b.png", "boxes_b-2.png", "log.txt", "results.csv", "test_stat.png"];
    expect(readdirSync(outDir).sort()).toEqual([...overlays, ...others].sort());
    expect(await readImageSize(join(outDir, overlays[1]))).toEqual({ height: 256, width: 384 });
    const table = readTable(join(outDir, "results.csv"));
    expect([table.columns, table.rows[0].cells]).toEqual([
      ["time", "name", "prediction"],
      ["1", "'=1+1.png", String(rounded[0])],
    ]);
    const lines = readFileSync(join(outDir, "log.txt"), "utf8").trim().split("\n");
    expect(lines.map((line) => Object.keys(JSON.parse(line)).join())).toEqual(
      Array(2).fill("MAE,RMSE,NAE,Mean load time,Mean infer time,Mean overall time"),
    );
  });

  test("exemplars can be limited, left out, or taken from other images", async () => {
    const root = await folder();
    const model = new CountingModel(tiny);
    const file = join(root, "images_384_VarV2/d.png");
    const last = async (more) => (await testCounting(model, { root, ...more })).images[3].prediction;
    const count = async (more) => (await countObjects(model, file, more)).count;
    expect(await last({})).toBe(await count({ boxes }));
    expect(await last({ maxExemplars: 1 })).toBe(await count({ boxes: boxes.slice(0, 1) }));
    expect(await last({ maxExemplars: 0 })).toBe(await count({}));
    // The pool starts with b.png's box, which shows the same as d.png's first.
    const pooled = await last({ external: true, maxExemplars: 1 });
    expect(pooled).toBeCloseTo(await count({ boxes: boxes.slice(0, 1), normalize: false }), 5);
    expect(await last({ external: true })).not.toBe(pooled);
    expect(await count({ exemplars: [file, createImage({ width: 3, height: 5, channels: 1 })] })).not.toBe(
      await count({}),
    );
    await expect(count({ boxes: [[9, 9, 2, 2]] })).rejects.toThrow("expected box 0 as [y1, x1, y2, x2]");
    const bytes = { data: new Uint8Array(48).fill(200), shape: [4, 4, 3] };
    await expect(countObjects(model, bytes)).rejects.toThrow("Divide bytes by 255");
    await expect(countObjects(model, createImage({ width: 101, height: 1 }))).rejects.toThrow("100 times as wide");
  });
});
