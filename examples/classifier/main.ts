// A small CNN learns Fashion-MNIST. `--data DIR` takes the full set, in its four IDX files.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { crossEntropy, type DataSource, type Hook, type LossContext, Trainer, tf } from "treadle";

const { values: args } = parseArgs({
  options: {
    data: { type: "string", default: fileURLToPath(new URL("../data/fashion-mnist", import.meta.url)) },
    "run-dir": { type: "string", default: `runs/classifier/${new Date().toISOString().replace(/:|\..*/g, "")}` },
    epochs: { type: "string" },
  },
});

type Batch = { x: tf.Tensor; y: tf.Tensor };

class Classifier extends Trainer<Batch> {
  declare model: tf.LayersModel;

  override buildModel(): tf.LayersModel {
    const layers = [
      tf.layers.conv2d({ inputShape: [28, 28, 1], filters: 32, kernelSize: 3, padding: "same", activation: "relu" }),
      tf.layers.maxPooling2d({ poolSize: 2 }),
      tf.layers.conv2d({ filters: 64, kernelSize: 3, padding: "same", activation: "relu" }),
      tf.layers.maxPooling2d({ poolSize: 2 }),
      tf.layers.flatten(),
      tf.layers.dense({ units: 128, activation: "relu" }),
      tf.layers.dense({ units: 10 }),
    ];
    return tf.sequential({ layers });
  }

  // The trainer differentiates the loss, updates the weights, and disposes every tensor made here.
  computeLoss({ x, y }: Batch, { training }: LossContext) {
    const logits = this.model.apply(x, { training }) as tf.Tensor;
    const accuracy = logits.argMax(-1).equal(y).toFloat().mean();
    return { loss: crossEntropy(logits, y), metrics: { accuracy } };
  }
}

// A hook is an object with a name. This one runs after the default Evaluator, so the scores are this epoch's.
const overfittingWatch: Hook = {
  name: "OverfittingWatch",
  afterEpoch({ storage, logger }) {
    const gap = storage.history("train/accuracy").mean - storage.history("val/accuracy").latest;
    storage.putScalar("accuracyGap", gap);
    if (gap > 0.1) logger.warn(`Training accuracy is ${gap.toFixed(2)} above validation: the model is overfitting.`);
  },
};

const split = (name: string): DataSource => ({
  type: "Idx",
  images: join(args.data, `${name}-images-idx3-ubyte.gz`),
  labels: join(args.data, `${name}-labels-idx1-ubyte.gz`),
});

const trainer = new Classifier({
  data: { train: split("train"), val: split("t10k"), batchSize: 64 },
  optimizer: { type: "AdamW" },
  scheduler: { type: "OneCycleLR", maxLr: 4e-3 },
  epochs: Number(args.epochs ?? 3),
  seed: 7,
  runDir: args["run-dir"],
  resume: "auto",
  hooks: [overfittingWatch],
});
await trainer.train();
const { accuracy } = await trainer.evaluate();
console.log(`Test accuracy: ${accuracy.toFixed(4)}. The run's files are in ${trainer.runDir}.`);
