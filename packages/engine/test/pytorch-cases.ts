import { readFileSync } from "node:fs";
import { tf } from "treadle";
import { expect } from "vitest";

const reference = JSON.parse(readFileSync(new URL("../../../test/oracles/gradients.json", import.meta.url), "utf8"));

/** Applies a stock layer with `weights` in place of its own, so that they can be differentiated like any tensor. */
function applyWith(layer, x, weights) {
  layer.build(x.shape);
  layer.built = true;
  const own = layer.weights.map((weight) => weight.read());
  for (const [i, weight] of weights.entries()) layer.weights[i].read = () => weight;
  const y = layer.apply(x, { training: true });
  tf.dispose(own);
  return y;
}

function penalty(image, w1, scale, offset, w2, w3, w4) {
  const { layers } = tf;
  const critic = (x) => {
    let h = applyWith(layers.conv2d({ filters: 3, kernelSize: 3, padding: "same", useBias: false }), x, [w1]);
    h = layers.leakyReLU({ alpha: 0.2 }).apply(applyWith(layers.batchNormalization(), h, [scale, offset]));
    h = applyWith(layers.depthwiseConv2d({ kernelSize: 2, useBias: false, activation: "tanh" }), h, [w2]);
    h = applyWith(
      layers.conv2dTranspose({ filters: 2, kernelSize: 2, strides: 2, useBias: false, activation: "elu" }),
      h,
      [w3],
    );
    h = layers.averagePooling2d({ poolSize: 2, strides: 1 }).apply(layers.maxPooling2d({ poolSize: 2 }).apply(h));
    return applyWith(layers.dense({ units: 1, useBias: false, activation: "sigmoid" }), h.reshape([2, -1]), [w4]).sum();
  };
  return tf.grad(critic)(image).reshape([2, -1]).norm(2, 1).sub(1).square();
}

const labels = [0, 1, 0.25];
const pooling = { poolSize: 3, strides: 2, padding: "same" };
const maxPools = [(x) => tf.maxPool(x, 3, 2, "same"), (x) => tf.layers.maxPooling2d(pooling).apply(x)];
const avgPools = [(x) => tf.avgPool(x, 3, 2, "same"), (x) => tf.layers.averagePooling2d(pooling).apply(x)];

/** For each case of the oracle, the ways to write it in tfjs. A name alone stands for the op of that name. */
const twins = {
  clipByValue: [(x) => x.clipByValue(0, 6)],
  max: [(x) => x.max(1)],
  min: [(x) => x.min(1)],
  logSumExp: [(x) => x.logSumExp(1)],
  "maxPool with ties": [(x) => x.maxPool(2, 1, "valid")],
  prod: [(x) => x.prod(1)],
  cumprod: [(x) => x.cumprod(1)],
  norm: [(x) => x.norm(2, 1), (x) => tf.euclideanNorm(x, 1)],
  where: [(x) => tf.where(x.greater(0), x, 0).clipByValue(1e-3, Infinity).log()],
  sigmoidCrossEntropy: [(x) => tf.losses.sigmoidCrossEntropy(labels, x)],
  binaryCrossentropy: [(x) => tf.metrics.binaryCrossentropy(tf.tensor(labels), x)],
  softmaxCrossEntropy: [(t, x) => tf.losses.softmaxCrossEntropy(t, x)],
  mirrorPad: [
    (x) =>
      x.mirrorPad(
        [
          [0, 0],
          [1, 2],
          [2, 1],
          [0, 0],
        ],
        "reflect",
      ),
  ],
  "resizeBilinear to 8": [(x) => tf.image.resizeBilinear(x, [8, 7], false, true)],
  "resizeBilinear to 3": [(x) => x.resizeBilinear([3, 2], false, true)],
  maxPool: maxPools,
  avgPool: avgPools,
  "maxPool, even": maxPools,
  "avgPool, even": avgPools,
  "dilated conv2d": [(x, w) => tf.conv2d(x, w, 1, 1, "NHWC", 2)],
  gatherND: [
    (x) =>
      tf.gatherND(x, [
        [0, 1],
        [1, 2],
        [0, 1],
      ]),
  ],
  einsum: [(a, b) => tf.einsum("bij,jk->bki", a, b)],
  penalty: [penalty],
};

export const pytorchCases = Object.keys(reference);

export function expectClose(tensor, expected, tolerance = 2e-5) {
  const actual = Array.from(tensor.dataSync());
  const wanted = [expected].flat(Infinity);
  expect(
    actual.map((value, i) =>
      Math.abs(value - wanted[i]) <= tolerance * (1 + Math.abs(wanted[i])) ? wanted[i] : value,
    ),
  ).toEqual(wanted);
}

/** Compares the result and every gradient with PyTorch's. */
export function checkAgainstPytorch(name) {
  const { inputs, output, gradients } = reference[name];
  for (const f of twins[name] ?? [tf[name]]) {
    tf.tidy(() => {
      const xs = inputs.map(({ shape, values }) => tf.tensor(values, shape));
      const { value, grads } = tf.valueAndGrads((...args) => f(...args).flatten())(
        xs,
        tf.range(1, output.length + 1).cos(),
      );
      expectClose(value, output);
      for (const [i, gradient] of grads.entries()) expectClose(gradient, gradients[i]);
    });
  }
}
