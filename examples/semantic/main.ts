// Trains a class for each point of generated rooms, and tests on rooms that it has never seen (Pointcept).
// npm run example -- semantic [--run-dir DIR] [--epochs N] [--scenes N] [--seed N]
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createRng, readNpy, type TransformSource } from "treadle/data";
import { drawText, type Image, imageGrid, PALETTE, writeImage } from "treadle/media";
import { drawPoints, readPointCloud, SemanticSegmentationTrainer, writePointCloud } from "treadle/segmentation";
import { CLASSES, scanRoom } from "./rooms.js";

const { values } = parseArgs({
  options: {
    "run-dir": { type: "string", default: "runs/semantic" },
    epochs: { type: "string", default: "10" },
    scenes: { type: "string", default: "96" },
    seed: { type: "string", default: "0" },
  },
});
const runDir = values["run-dir"];
const [epochs, scenes, seed] = [values.epochs, values.scenes, values.seed].map(Number);

// The scenes go through PLY files, as yours would.
const folder = (split: string): string => join(runDir, "scenes", split);
const sizes = { train: scenes, val: Math.ceil(scenes / 16), test: Math.ceil(scenes / 8) };
for (const [split, size] of Object.entries(sizes)) {
  for (let room = 0; room < size; room++) {
    await writePointCloud(join(folder(split), `room-${room}.ply`), scanRoom(createRng(seed, split, room)));
  }
}

const gridSize = 0.1;
const collect: TransformSource[] = [
  { type: "CenterShift", applyZ: false },
  { type: "Collect", featKeys: ["coord", "normal"] },
];
const augment: TransformSource[] = [
  { type: "RandomDropout" },
  { type: "RandomRotate", p: 1 },
  { type: "RandomScale" },
  { type: "RandomFlip" },
  { type: "RandomJitter" },
];
const sample: TransformSource = { type: "GridSample", gridSize };

const trainer = new SemanticSegmentationTrainer({
  classes: CLASSES,
  backbone: { type: "PointNetwork", inChannels: 6, neighbors: 8, levels: 3, spacing: gridSize },
  data: {
    train: {
      type: "PointCloudFolder",
      root: folder("train"),
      cache: true,
      transforms: [...augment, sample, ...collect],
    },
    val: {
      type: "PointCloudFolder",
      root: folder("val"),
      cache: true,
      transforms: [{ type: "KeepOrigin" }, sample, ...collect],
    },
    batchSize: 1,
  },
  optimizer: { type: "AdamW", lr: 0.004, weightDecay: 0.05 },
  scheduler: { type: "OneCycleLR", maxLr: 0.004, pctStart: 0.05, divFactor: 10, finalDivFactor: 1000 },
  epochs,
  seed,
  hooks: [{ type: "Logger", every: { epochs: 1 } }],
  runDir,
  resume: "auto",
});
await trainer.train();

// Every point of every test room, with the softmax summed over two turns of the room.
const { mIoU, mAcc, allAcc, ...ofClasses } = await trainer.test({
  data: { type: "PointCloudFolder", root: folder("test") },
  gridSize,
  augmentations: [[], [{ type: "RandomRotate", angle: [0.5, 0.5], p: 1 }]],
  transforms: collect,
});
const classIoU = Object.fromEntries(CLASSES.map((name) => [name, ofClasses[`IoU/${name}`]]));
const result = { mIoU, mAcc, allAcc, classIoU, trainScenes: sizes.train, testScenes: sizes.test };
writeFileSync(join(runDir, "result.json"), `${JSON.stringify(result, null, 2)}\n`);

const palette = [7, 9, 1, 2, 3, 4].map((entry) => PALETTE[entry]);
const bytes = palette.map((color) => [...Buffer.from(color.slice(1), "hex")]);
const tiles: Image[] = [];
for (let room = 0; room < Math.min(3, sizes.test); room++) {
  const cloud = await readPointCloud(join(folder("test"), `room-${room}.ply`));
  const predicted = readNpy(join(runDir, "result", `room-${room}_pred.npy`));
  for (const [caption, labels] of Object.entries({ input: undefined, truth: cloud.segment, predicted })) {
    const colors = labels && Array.from(labels.data).flatMap((label) => bytes[label]);
    const tile = drawPoints(cloud, { size: 400, elevation: 35, colors });
    await drawText(tile, caption, [6, 6], { color: 0 });
    for (const [label, name] of labels ? CLASSES.entries() : [])
      await drawText(tile, name, [20 + 62 * label, 384], { color: palette[label] });
    tiles.push(tile);
  }
}
await writeImage(join(runDir, "semantic.png"), imageGrid(tiles, { columns: 3, background: 1 }));
console.log(
  `On ${sizes.test} new rooms: mIoU ${mIoU.toFixed(3)}, mAcc ${mAcc.toFixed(3)}, allAcc ${allAcc.toFixed(3)}.`,
);
console.log(`Wrote result.json and semantic.png in ${runDir}.`);
