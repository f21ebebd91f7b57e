// A small network learns depth from shading, on rendered clumps of balls, with the tools of treadle/shape.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Conv2d, type Hook, type LossContext, loadWeights, Sequential, Trainer, tf } from "treadle";
import { applyColorMap, type Image, imageGrid, resizeImage, toChannels, writeImage } from "treadle/media";
import { depthErrors, formatEvaluation, gradientPenalty, resizeCoordinates, resizeDepth } from "treadle/shape";
import { renderScene, SIDE, scenes } from "./scenes.js";

const { values: args } = parseArgs({
  options: {
    "run-dir": { type: "string", default: "runs/depth" },
    epochs: { type: "string", default: "8" },
    scenes: { type: "string", default: "1024" },
  },
});
const runDir = args["run-dir"];
const heldOut = Math.ceil(Number(args.scenes) / 8);

/** The network predicts at half the image's size. */
const SMALL = { height: SIDE / 2, width: SIDE / 2 };

type Batch = Record<"image" | "depth" | "mask", tf.Tensor>;

/** Each pixel's place in space. The camera is orthographic, and sees from -1 to 1. */
function toPoints(depth: tf.Tensor): tf.Tensor {
  const side = depth.shape[1] as number;
  const across = tf.linspace(1 / side - 1, 1 - 1 / side, side);
  const places = [across.reshape([1, 1, side, 1]), across.reshape([1, side, 1, 1])];
  return tf.concat([...places.map((place) => place.broadcastTo(depth.shape)), depth], 3);
}

class DepthTrainer extends Trainer<Batch> {
  declare model: Sequential;

  override buildModel(): Sequential {
    const wide = [1, 2, 4, 1].flatMap((dilation) => [new Conv2d(16, 16, 3, { dilation, padding: "same" }), tf.relu]);
    const stem = new Conv2d(1, 16, 4, { stride: 2, padding: 1 });
    return new Sequential(stem, tf.relu, ...wide, new Conv2d(16, 1, 1), (x: tf.Tensor) => x.exp().mul(2.7));
  }

  computeLoss({ image, depth, mask }: Batch, { training }: LossContext) {
    const prediction = this.model.forward(image);
    // The background's depth is NaN, which a plain resize would smear into the outline.
    const small = resizeDepth(depth, mask, SMALL);
    const weight = small.mask.sum();
    const error = prediction.sub(small.values).abs().mul(small.mask).sum().div(weight);
    if (training) {
      // On two images a step, discourage a depth that swings with small changes of brightness.
      const few = image.slice(0, Math.min(2, image.shape[0]));
      const penalty = gradientPenalty((x) => this.model.forward(x).mean([1, 2, 3]), few).mean();
      return { loss: error.add(penalty.mul(0.01)), weight, metrics: { penalty } };
    }
    const truePoints = resizeCoordinates(toPoints(depth), mask, SMALL).values;
    const outputs = { prediction, truth: small.values, inside: small.mask, points: toPoints(prediction), truePoints };
    return { loss: error, weight, outputs };
  }
}

const evaluationLine: Hook = {
  name: "EvaluationLine",
  afterEval({ logger }, { loss, chamfer_acc: accuracy, chamfer_comp: completeness, l1_err, rmse, abs_rel }) {
    logger.info(formatEvaluation({ loss, chamfer: { accuracy, completeness }, depth: { l1_err, rmse, abs_rel } }));
  },
};

const trainer = new DepthTrainer({
  data: { train: scenes("train", Number(args.scenes)), val: scenes("val", heldOut), batchSize: 16 },
  optimizer: { type: "AdamW" },
  scheduler: { type: "OneCycleLR", maxLr: 0.01 },
  epochs: Number(args.epochs),
  metrics: [
    { type: "Depth", output: "prediction", target: "truth", mask: "inside", thresholds: [1.02, 1.05, 1.1, 1.2] },
    { type: "Chamfer", target: "truePoints", mask: "inside", thresholds: [0.02, 0.05] },
  ],
  hooks: [evaluationLine, { type: "Checkpoint", best: { metric: "l1_err", mode: "min" } }],
  seed: 0,
  runDir,
  resume: "auto",
});
await trainer.train();

// The validation scenes chose the checkpoint, so the figures come from others.
await loadWeights(trainer.model, { from: runDir, checkpoint: "best" });
const scores = await trainer.evaluate({ data: scenes("test", heldOut) });

let flatError = 0;
const tiles: Image[][] = [[], [], []];
for (let index = 0; index < heldOut; index++) {
  const scene = renderScene("test", index);
  const [target, mask, prediction] = tf.tidy(() => {
    const [image, depth, inside] = [scene.image, scene.depth, scene.mask].map(({ data }) =>
      tf.tensor(data, [1, SIDE, SIDE, 1]),
    );
    const small = resizeDepth(depth, inside, SMALL);
    return [small.values, small.mask, trainer.model.predict(image) as tf.Tensor].map(
      (map) => map.dataSync() as Float32Array,
    );
  });
  flatError += (depthErrors({ prediction: target.map(() => 1), target, mask })?.scores.l1_err ?? 0) / heldOut;
  if (index >= 8) continue;
  const maps = [target, prediction.map((value, at) => (mask[at] ? value : 20))].map((data) =>
    applyColorMap(
      { data: data.map((value) => -value), shape: [SMALL.height, SMALL.width, 1] },
      { range: [-3.2, -2.4] },
    ),
  );
  for (const [row, tile] of [toChannels(scene.image as Image, 3), ...maps].entries()) {
    tiles[row].push(resizeImage(tile, { width: 96, height: 96, method: "nearest" }));
  }
}
await writeImage(join(runDir, "depth.png"), imageGrid(tiles.flat(), { columns: tiles[0].length }));
writeFileSync(join(runDir, "result.json"), `${JSON.stringify({ ...scores, flatBaselineL1: flatError }, null, 2)}\n`);
console.log(
  `Test l1_err: ${scores.l1_err.toFixed(4)}, against ${flatError.toFixed(4)} for a flat depth. ` +
    `${join(runDir, "depth.png")} has images, true depths and predictions.`,
);
