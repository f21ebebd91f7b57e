// A run with everything that makes a resume hard: shuffling, augmentation, dropout, batch norm, EMA, micro-batches, a
// schedule, a loss scale and a short last batch.
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { BatchNorm, Conv2d, crossEntropy, Dropout, Linear, readCheckpoint, Sequential, Trainer, tf } from "treadle";
import { noisyImages } from "./noisy-images.mjs";

const module = fileURLToPath(new URL("noisy-images.mjs", import.meta.url));

export class FullRun extends Trainer {
  /** Five steps an epoch. */
  constructor({ data, hooks = [], checkpoint, ...options }) {
    super({
      data: {
        train: { module, export: "noisyImages", options: { length: 37 } },
        // Not by name, so that no process starts a second worker for one batch.
        val: noisyImages({ length: 8 }),
        batchSize: 8,
        microBatchSize: 4,
        ...data,
      },
      optimizer: { type: "AdamW", lr: 0.01 },
      scheduler: { type: "OneCycleLR", maxLr: 0.02 },
      lossScale: { growthInterval: 7 },
      clipGradNorm: 1,
      seed: 7,
      resume: "auto",
      logLevel: "silent",
      hooks: [
        { type: "Ema", decay: 0.9 },
        { type: "Logger", every: { steps: 1 } },
        ...hooks,
        { type: "Checkpoint", every: { steps: 3 }, best: { metric: "loss" }, ...checkpoint },
      ],
      ...options,
    });
  }

  buildModel() {
    const flatten = (x) => x.reshape([-1, 64]);
    return new Sequential(new Conv2d(1, 4, 3), new BatchNorm(4), tf.relu, flatten, new Dropout(0.3), new Linear(64, 3));
  }

  computeLoss({ x, y }, { training }) {
    return { loss: crossEntropy(this.model.apply(x, { training }), y.reshape([-1])) };
  }
}

/** All of a run folder's newest checkpoint that training decides, with a hash of its bytes in place of each tensor. */
export async function fingerprint(runDir) {
  const { state, best, dispose } = await readCheckpoint(runDir);
  const hash = (bytes) => createHash("sha1").update(bytes).digest("hex");
  const digest = (value) => {
    if (value instanceof tf.Tensor) return hash(value.dataSync());
    if (ArrayBuffer.isView(value)) return hash(value);
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, digest(inner)]));
  };
  const result = digest({ ...state, best });
  dispose();
  return result;
}
