import { setFlagsFromString } from "node:v8";
import { createRng, randomNormal, Trainer, tf } from "treadle";

// These processes live too briefly to earn back the cost of V8's optimizing compiler.
setFlagsFromString("--no-opt");

/** With batches of 8, the last of these 25 samples is alone in its batch, so every rank but one has nothing. */
export const samples = {
  length: 25,
  get(index, { rng }) {
    const fixed = createRng(index);
    const x = Float32Array.from({ length: 48 }, () => randomNormal(fixed) + 0.1 * rng());
    return { x: { data: x, shape: [4, 4, 3] }, y: Float32Array.of(x[0] - x[7], x[20]) };
  },
};

export class Regressor extends Trainer {
  constructor({ batchNorm = false, dropout = false, data, ...options }) {
    super({
      data: { train: samples, val: samples, batchSize: 8, ...data },
      optimizer: { type: "SGD", lr: 0.05, momentum: 0.9 },
      scheduler: { type: "CosineAnnealingLR" },
      clipGradNorm: 1,
      epochs: 3,
      seed: 3,
      ...options,
    });
    this.extras = { batchNorm, dropout };
  }

  buildModel() {
    const layers = [
      tf.layers.conv2d({ inputShape: [4, 4, 3], filters: 3, kernelSize: 2 }),
      ...(this.extras.batchNorm ? [tf.layers.batchNormalization({ momentum: 0.9 })] : []),
      tf.layers.activation({ activation: "tanh" }),
      ...(this.extras.dropout ? [tf.layers.dropout({ rate: 0.2 })] : []),
      tf.layers.flatten(),
      tf.layers.dense({ units: 2 }),
    ];
    return tf.sequential({ layers });
  }

  computeLoss({ x, y }, { training }) {
    return { loss: this.model.apply(x, { training }).sub(y).square().mean() };
  }

  /** Parameters and running statistics. */
  numbers() {
    return this.model.weights.flatMap((weight) => [...weight.read().dataSync()]);
  }
}
