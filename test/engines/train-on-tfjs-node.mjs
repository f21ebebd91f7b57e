// Computes the same things on the engine named by the first argument and on wasm, and prints both as JSON.
import { createRequire } from "node:module";
import { findLibrary, setSeed, Trainer, tf, useEngine } from "treadle";

const wave = (...shape) => tf.range(0, tf.util.sizeFromShape(shape)).mul(1.7).sin().reshape(shape);
const lopsided = [
  [0, 0],
  [2, 0],
  [1, 2],
  [0, 0],
];

const OPS = {
  "conv, padded by a number": [(x, w) => tf.conv2d(x, w, 2, 1), [2, 7, 6, 3], [3, 3, 3, 4]],
  "conv, lopsided padding": [(x, w) => tf.conv2d(x, w, [1, 2], lopsided), [2, 7, 6, 3], [3, 2, 3, 4]],
  "conv, dilated": [(x, w) => tf.conv2d(x, w, 1, "same", "NHWC", 2), [1, 7, 6, 2], [2, 3, 2, 3]],
  "conv, channels first": [(x, w) => tf.conv2d(x, w, 2, "same", "NCHW"), [1, 2, 7, 6], [2, 3, 2, 3]],
  "conv, transposed": [(x, w) => tf.conv2dTranspose(x, w, [1, 6, 6, 2], 2, 1), [1, 3, 3, 3], [4, 4, 2, 3]],
  depthwise: [(x, w) => tf.depthwiseConv2d(x, w, [2, 1], 1), [2, 7, 6, 3], [3, 3, 3, 2]],
  "max pool": [(x) => tf.maxPool(x, 3, 2, 1).add(tf.maxPool(x, 3, 2, "same")), [2, 7, 6, 3]],
  "average pool": [(x) => tf.avgPool(x, 3, 2, 1).add(tf.avgPool(x, 3, 2, "same")), [2, 7, 6, 3]],
  "broadcast product": [(a, b) => tf.matMul(a, b), [2, 3, 4], [4, 5]],
  embedding: [(x) => tf.gather(x, [0, 0, 2]), [3, 2]],
  "cumulative sum": [(x) => tf.cumsum(x, 0), [3, 2]],
  "mirror padding": [
    (x) =>
      tf.mirrorPad(
        x,
        [
          [2, 1],
          [0, 1],
        ],
        "reflect",
      ),
    [3, 2],
  ],
  resize: [(x) => tf.image.resizeBilinear(x, [5, 7], false, true), [1, 3, 4, 2]],
  "second order": [(x) => tf.grad((y) => y.mul(y.exp()).sum())(x), [3]],
};

function gradients([f, ...shapes]) {
  const loss = (...inputs) =>
    f(...inputs)
      .square()
      .mean();
  const { value, grads } = tf.valueAndGrads(loss)(shapes.map((shape) => wave(...shape)));
  return [value, ...grads].flatMap((tensor) => [...tensor.dataSync()]);
}

function keepsNaN() {
  const x = tf.tensor([1, Number.NaN, 3, 4]);
  const results = { clip: x.clipByValue(-1, 1), relu: x.relu(), relu6: x.relu6(), max: x.max(), min: x.min() };
  return Object.keys(results).filter((name) => results[name].dataSync().some(Number.isNaN));
}

async function train() {
  setSeed(1);
  const model = tf.sequential({
    layers: [
      tf.layers.conv2d({ inputShape: [6, 6, 1], filters: 4, kernelSize: 3, padding: "same", useBias: false }),
      tf.layers.batchNormalization(),
      tf.layers.reLU(),
      tf.layers.maxPooling2d({ poolSize: 2 }),
      tf.layers.flatten(),
      tf.layers.dense({ units: 1 }),
    ],
  });
  const samples = Array.from({ length: 16 }, (_, i) => ({
    x: { data: Float32Array.from({ length: 36 }, (_, j) => Math.sin(i * j + j * j)), shape: [6, 6, 1] },
    y: i % 2,
  }));
  class Regressor extends Trainer {
    computeLoss({ x, y }, { training }) {
      return { loss: model.apply(x, { training }).flatten().sub(y).square().mean() };
    }
  }
  const [losses, tensors] = [[], []];
  const afterStep = ({ output }) => {
    losses.push(output.loss);
    tensors.push(tf.memory().numTensors + tf.backend().numDataIds());
  };
  const data = { train: samples, batchSize: 16 };
  const hooks = [{ name: "record", afterStep }, { name: "Logger" }];
  await new Regressor({ model, data, optimizer: { type: "AdamW", lr: 0.01 }, steps: 20, seed: 1, hooks }).train();
  return { losses, leaked: tensors.at(-1) - tensors[3] };
}

if (process.argv[3] === "imported first") createRequire(import.meta.url)("@tensorflow/tfjs-node");
const results = [];
for (const name of [process.argv[2], "wasm"]) {
  const engine = await useEngine(name);
  const ops = Object.fromEntries(Object.entries(OPS).map(([op, spec]) => [op, tf.tidy(() => gradients(spec))]));
  results.push({ engine, ops, keepsNaN: keepsNaN(), ...(await train()), backend: tf.getBackend() });
}
const gpu = await useEngine(process.argv[2], { device: "gpu" }).then(
  ({ device }) => device,
  ({ message }) => message,
);
console.log(`\n${JSON.stringify({ node: process.versions.node, library: findLibrary(), gpu, results })}`);
