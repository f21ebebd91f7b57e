// Predicts a column of a table from the others. For your own: `--data FILE.csv --label COLUMN [--ignore COLUMN]...`.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createRng, csvDataset, gelu, Linear, Module, mseLoss, Sequential, shuffle, Trainer, tf } from "treadle";
import { writeSampleTable } from "./sample-table.js";

const { values: args } = parseArgs({
  options: {
    data: { type: "string" },
    label: { type: "string", default: "Price" },
    ignore: { type: "string", multiple: true },
    "run-dir": { type: "string", default: `runs/regression/${new Date().toISOString().replace(/:|\..*/g, "")}` },
    epochs: { type: "string", default: "20" },
  },
});

const path = args.data ?? writeSampleTable(join(args["run-dir"], "flats.csv"));
const table = csvDataset({ path, label: [args.label], ignore: args.ignore });
const rows = shuffle(
  createRng(0),
  Array.from({ length: table.length }, (_, index) => table.get(index) as { x: Float32Array; y: Float32Array }),
);
const train = rows.slice(0, 0.8 * rows.length);
const val = rows.slice(train.length);

/** Brings columns to mean 0 and deviation 1. Its statistics are buffers, so they are saved with the weights. */
class Standardize extends Module {
  mean: tf.Tensor;
  deviation: tf.Tensor;

  constructor(values: Float32Array[]) {
    super();
    const { mean, variance } = tf.tidy(() => tf.moments(tf.tensor(values.map((row) => [...row])), 0));
    this.mean = this.buffer(mean);
    // A constant column is left at its scale.
    this.deviation = this.buffer(tf.tidy(() => variance.sqrt().where(variance.greater(0), 1)));
    variance.dispose();
  }

  override forward(x: tf.Tensor): tf.Tensor {
    return x.sub(this.mean).div(this.deviation);
  }
}

type Batch = { x: tf.Tensor; y: tf.Tensor };

class Regressor extends Trainer<Batch> {
  override model = {
    features: new Standardize(train.map(({ x }) => x)),
    label: new Standardize(train.map(({ y }) => y)),
    net: new Sequential(new Linear(table.features.length, 64), gelu, new Linear(64, 64), gelu, new Linear(64, 1)),
  };

  computeLoss({ x, y }: Batch) {
    const { features, label, net } = this.model;
    const [prediction, target] = [net.forward(features.forward(x)), label.forward(y)];
    // The loss is in deviations, and the error in the label's own unit.
    const error = prediction.sub(target).mul(label.deviation).abs().mean();
    return { loss: mseLoss(prediction, target), metrics: { error, errorOfMean: y.sub(label.mean).abs().mean() } };
  }
}

const trainer = new Regressor({
  data: { train, val, batchSize: 32 },
  optimizer: { type: "AdamW" },
  scheduler: { type: "OneCycleLR", maxLr: 1e-2 },
  epochs: Number(args.epochs),
  seed: 0,
  runDir: args["run-dir"],
  resume: "auto",
});
await trainer.train();

const { error, errorOfMean } = await trainer.evaluate();
const show = (value: number): number => Number(value.toPrecision(3));
trainer.logger.info(`${args.label} is off by ${show(error)} on average; its mean is off by ${show(errorOfMean)}.`);
