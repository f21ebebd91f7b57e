import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildTrainer, tf } from "treadle";
import { createRng, readNpy, withTransforms, writeNpy } from "treadle/data";
import {
  batchClouds,
  lovaszLoss,
  MeanIoU,
  PointNetwork,
  SemanticSegmentationTrainer,
  writePointCloud,
} from "treadle/segmentation";
import { expect, test } from "vitest";
import { describeEngines } from "../../../../test/support/engines.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { toTensors } from "../backbones/backbone.js";

const { lovasz } = JSON.parse(readFileSync("test/oracles/segmentation.json", "utf8"));
const closeTo = (values) => [...values].flat().map((value) => expect.closeTo(value, 4));
const collect = { type: "Collect", featKeys: ["coord"] };

/** Points on two sheets, whose class is the sheet. */
function scene(key, count = 64) {
  const rng = createRng(key);
  const segment = { data: Int32Array.from({ length: count }, (_, point) => point % 2), shape: [count] };
  const data = Float32Array.from({ length: 3 * count }, (_, at) => (at % 3 === 2 ? segment.data[(at - 2) / 3] : rng()));
  return { name: `scene ${key}`, coord: { data, shape: [count, 3] }, segment };
}

function settings(options = {}, scenes = [0, 1, 2, 3].map((key) => scene(key))) {
  return {
    classes: ["low", "high"],
    backbone: { type: "PointNetwork", inChannels: 3, width: 8, outChannels: 8, neighbors: 4, levels: 2, spacing: 0.2 },
    optimizer: { type: "AdamW", lr: 0.02 },
    data: { train: withTransforms(scenes, [{ type: "RandomJitter" }, collect]), batchSize: 2 },
    epochs: 2,
    seed: 0,
    logLevel: "silent",
    ...options,
  };
}

async function trained(...parameters) {
  const trainer = new SemanticSegmentationTrainer(settings(...parameters));
  await trainer.train();
  return trainer;
}

test("the scores are Pointcept's, and merge", () => {
  const [metric, other] = [0, 1].map(() => new MeanIoU({ classes: 3, perClass: true }));
  metric.add([0, 0], [0, 1]);
  other.add([1, 1, 2], [1, 1, -1]);
  metric.merge(other.stateDict());
  const { mIoU, mAcc, allAcc, "IoU/1": iou } = metric.compute();
  expect([mIoU, mAcc, allAcc, iou]).toEqual(closeTo([0.38889, 0.55556, 0.75, 2 / 3]));
  expect(() => metric.add([0], [255])).toThrow("got the label 255");
});

describeEngines("semantic segmentation", () => {
  test("the Lovász loss and its gradient agree with PyTorch", () => {
    const [logits, labels] = [tf.tensor(lovasz.logits), tf.tensor(lovasz.labels, undefined, "int32")];
    const { value, grad } = tf.valueAndGrad((x) => lovaszLoss(x, labels))(logits);
    expect([value.arraySync(), ...grad.dataSync()]).toEqual(closeTo([lovasz.loss, ...lovasz.gradient]));
    expect(lovaszLoss(logits, tf.fill([12], -1, "int32")).arraySync()).toBe(0);
  });

  test("a cloud's features do not depend on its batch or on padding", () => {
    const network = new PointNetwork({ inChannels: 3, width: 4, outChannels: 2, neighbors: 4, levels: 3 });
    const [first, second] = [scene(1, 3), scene(2, 50)].map((cloud) => ({ ...cloud, feat: cloud.coord }));
    const alone = [first, second].flatMap((cloud) => [...network.forward(toTensors(batchClouds([cloud]))).dataSync()]);
    const together = network.forward(toTensors(batchClouds([first, second], { pad: true, neighbors: 4, levels: 3 })));
    expect(together.shape).toEqual([56, 2]);
    expect([...together.dataSync().slice(0, alone.length)]).toEqual(closeTo(alone));
  });

  test("a resumed run equals an unbroken one, with mixing", async () => {
    const weightsOf = (trainer) => trainer.model.backbone.stem[0].weight.arraySync();
    const runDir = scratchDir();
    await trained({ mixProb: 0.5, runDir, hooks: [{ name: "stop", afterStep: (trainer) => trainer.stop() }] });
    expect(weightsOf(await trained({ mixProb: 0.5, runDir, resume: true }))).toEqual(
      weightsOf(await trained({ mixProb: 0.5 })),
    );
  });
});

test("a config trains on a folder, evaluates on the original points, and tests the best weights", async () => {
  const [root, runDir] = [scratchDir(), scratchDir()];
  for (const key of [0, 1]) await writePointCloud(join(root, `${key}.ply`), scene(key));
  const folder = (...transforms) => ({ type: "PointCloudFolder", root, transforms });
  const thin = [{ type: "KeepOrigin" }, { type: "GridSample", gridSize: 0.25 }];
  const precise = {
    data: folder(...thin),
    gridSize: 0.5,
    augmentations: [[], [{ type: "RandomDropout", p: 1 }]],
    transforms: [collect],
  };
  const { classes, backbone, ...rest } = settings({ epochs: 25, runDir });
  const config = {
    ...rest,
    trainer: {
      type: "SemanticSegmentationTrainer",
      classes,
      backbone,
      mixProb: 0.2,
      losses: [{ type: "CrossEntropyLoss", lossWeight: 2 }, { type: "LovaszLoss" }],
    },
    data: { train: folder(collect), val: folder(...thin, collect), batchSize: 2 },
    hooks: [
      { type: "Checkpoint", every: false, best: { metric: "mIoU", mode: "max" } },
      { type: "PreciseEvaluator", ...precise },
    ],
  };
  const trainer = buildTrainer(config);
  await trainer.train();
  const metric = new MeanIoU({ classes });
  expect((await trainer.evaluate({ metrics: [metric] })).mIoU).toBeCloseTo(1);
  expect(metric.stateDict().labelled).toEqual([64, 64]);
  expect(trainer.shared.testScores.mIoU).toBeGreaterThan(0.8);
  const saved = join(runDir, "result", "1_pred.npy");
  expect(readNpy(saved).shape).toEqual([64]);

  writeNpy(saved, { data: new Int32Array(64) });
  expect((await trainer.test({ ...precise, reuse: true })).allAcc).toBeLessThan(0.8);
  const again = buildTrainer({ ...JSON.parse(readFileSync(join(runDir, "config.json"), "utf8")), resume: true });
  expect((await again.evaluate())["test/mIoU"]).toBeCloseTo(1);
  expect(await trainer.predict({ coord: scene(9).coord }, { transforms: [collect] })).toEqual(scene(9).segment.data);
  // Points that the transforms drop take their neighbours' class.
  expect(await trainer.predict(scene(9), { transforms: [...thin, collect] })).toEqual(scene(9).segment.data);
});

test("ignored, missing and wrong labels, and missing weights", async () => {
  const labelled = (label) => [{ ...scene(0), segment: { data: new Int32Array(64).fill(label), shape: [64] } }];
  expect((await trained({ ignoreIndex: 255 }, labelled(255))).output).toMatchObject({ loss: 0, skipped: true });
  await expect(trained({}, labelled(2))).rejects.toThrow("labels from 0 to 1");
  await expect(trained({}, [{ coord: scene(0).coord }])).rejects.toThrow("no `segment`");
  await expect(trained({ backbone: { type: "PointNetwork" } })).rejects.toThrow("expected feat with 9 columns; got 3");
  await expect(new SemanticSegmentationTrainer(settings()).predict(scene(0))).rejects.toThrow("no trained weights");
});
