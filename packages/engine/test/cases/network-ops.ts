import { layerNorm } from "@treadle/engine/internal";
import { tf } from "treadle";
import { add, ints, show } from "./table.js";

const parts = (z) => tf.stack([tf.real(z), tf.imag(z)]);
const explicit = [
  [0, 0],
  [2, 0],
  [0, 1],
  [0, 0],
];
const windows = [
  [1, "valid", 1],
  [2, "same", 1],
  [[2, 1], "valid", 1],
  [2, 1, 1, "floor"],
  [2, 1, 1, "ceil"],
  [2, explicit, 1],
  [1, "same", 2],
  [1, "valid", [2, 1]],
  [1, 1, 2],
  [1, explicit, 2],
];
for (const [strides, pad, dilations, rounding] of windows) {
  const label = show(strides, pad, dilations, rounding);
  for (const name of ["conv2d", "depthwiseConv2d"]) {
    add(
      `${name} ${label}`,
      (x, w) => tf[name](x, w, strides, pad, "NHWC", dilations, rounding).mul(0.5),
      [2, 6, 5, 2],
      [3, 2, 2, 2],
    );
  }
  if (dilations !== 1) continue;
  for (const name of ["maxPool", "avgPool"])
    add(`${name} ${label}`, (x) => tf[name](x, 3, strides, pad, rounding), [1, 6, 5, 2]);
}
add("conv2d NCHW", (x, w) => tf.conv2d(x, w, 2, "same", "NCHW"), [1, 2, 4, 5], [2, 2, 2, 3]);
add("conv1d", (x, w) => tf.conv1d(x, w, 1, "same", "NWC", 2), [2, 5, 2], [3, 2, 2]);
add("separableConv2d", (x, d, p) => tf.separableConv2d(x, d, p, 2, "same"), [4, 4, 2], [2, 2, 2, 1], [1, 1, 2, 3]);
for (const [pad, size] of [
  ["same", 6],
  ["same", 5],
  ["valid", 7],
  ["valid", 8],
  [1, 5],
]) {
  add(
    `conv2dTranspose ${pad} ${size}`,
    (x, w) => tf.conv2dTranspose(x, w, [1, size, size, 2], 2, pad),
    [1, 3, 3, 3],
    [3, 3, 2, 3],
  );
}
for (const name of ["conv2d", "depthwiseConv2d"]) {
  add(
    `fused.${name}`,
    (x, filter, bias) => tf.fused[name]({ x, filter, bias, strides: 1, pad: "same", dilations: 2 }),
    [1, 4, 4, 1],
    [2, 2, 1, 2],
    [2],
  );
}
for (const [strides, pad, dilations] of [
  [1, "valid", 1],
  [2, "same", 1],
  [1, "same", 2],
]) {
  add(
    `conv3d ${show(strides, pad, dilations)}`,
    (x, w) => tf.conv3d(x, w, strides, pad, "NDHWC", dilations),
    [1, 3, 4, 3, 2],
    [2, 2, 2, 2, 1],
  );
}
add(
  "conv3dTranspose",
  (x, w) => tf.conv3dTranspose(x, w, [1, 4, 4, 4, 1], 2, "same"),
  [1, 2, 2, 2, 2],
  [2, 3, 2, 1, 2],
);
for (const name of ["maxPool3d", "avgPool3d"]) {
  for (const pad of ["valid", "same"]) add(`${name} ${pad}`, (x) => tf[name](x, [2, 3, 2], 2, pad), [1, 3, 4, 3, 2]);
}
for (const type of ["max", "avg"]) add(`dilated pool ${type}`, (x) => tf.pool(x, 2, type, "valid", 2), [1, 4, 4, 1]);
add("maxPool of a rectangle", (x) => tf.maxPool(x, [3, 2], 1, 1), [1, 4, 4, 1]);
add("maxPoolWithArgmax", (x) => tf.maxPoolWithArgmax(x, 2, 2, "same").result, [1, 3, 4, 2]);
add("dilation2d", (x, w) => tf.dilation2d(x, w.mul(0.01), 1, "same"), [1, 3, 3, 2], [2, 2, 2]);

add("batchNorm", (x, m, v, o, s) => tf.batchNorm(x, m, v.add(2), o, s), [2, 2, 3], [3], [3], [3], [3]);
add("batchNorm without scale", (x, m, v) => tf.batchNorm(x, m, v.add(2)), [2, 3], [3], [3]);
add("layerNorm", (x, s, o) => layerNorm(x, s, o, 1e-5), [2, 4], [4], [4]);
add("localResponseNormalization", (x) => tf.localResponseNormalization(x, 1, 2, 0.7, 0.75), [1, 2, 1, 4]);
for (const name of ["resizeBilinear", "resizeNearestNeighbor"]) {
  for (const args of [
    [[5, 2], false, false],
    [[7, 1], true, false],
    [[6, 3], false, true],
    [[2, 8], false, true],
  ]) {
    add(`${name} ${show(...args)}`, (x) => tf.image[name](x, ...args), [2, 3, 4, 2]);
  }
}
const boxes = [
  [0.1, 0.2, 0.85, 0.75],
  [0.9, -0.2, 0.2, 0.6],
];
add(
  "cropAndResize",
  (x, b) => tf.image.cropAndResize(x, b.mul(0.02).add(boxes), ints([1, 0]), [2, 3], "bilinear", 2),
  [2, 4, 4, 2],
  [2, 4],
);
add("cropAndResize nearest", (x) => tf.image.cropAndResize(x, boxes, ints([1, 1]), [1, 3], "nearest"), [2, 4, 4, 2]);
const projection = [[1.02, 0.03, -1.35, -0.02, 0.98, 1.3, 0.001, 0.002]];
for (const fill of ["constant", "reflect", "wrap", "nearest"]) {
  add(`transform ${fill}`, (x) => tf.image.transform(x, projection, "bilinear", fill, 0.5, [3, 5]), [1, 4, 4, 2]);
}
add(
  "transform by its matrix",
  (x, t) => tf.image.transform(x, t.mul(0.005).add(projection), "bilinear"),
  [1, 3, 3, 1],
  [1, 8],
);
add("transform nearest", (x) => tf.image.transform(x, projection), [2, 4, 4, 1]);
add("flipLeftRight", tf.image.flipLeftRight, [1, 2, 3, 2]);
add("rotateWithOffset", (x) => tf.image.rotateWithOffset(x, 0.6), [2, 4, 4, 3]);
add("rgbToGrayscale", tf.image.rgbToGrayscale, [1, 2, 2, 3]);

for (const name of ["fft", "ifft"]) add(name, (a, b) => parts(tf[name](tf.complex(a, b))), [2, 3], [2, 3]);
add(
  "complex cast, slice and concat",
  (a, b) => parts(tf.concat([tf.complex(a, b).slice(1), a.cast("complex64")])),
  [3],
  [3],
);
add("rfft", (x) => parts(tf.rfft(x)), [2, 4]);
add("irfft", (a, b) => tf.irfft(tf.complex(a, b)), [2, 3], [2, 3]);
add("magnitudes of stft", (x) => tf.abs(tf.signal.stft(x.add(1), 4, 2)), [8]);
add(
  "complex arithmetic",
  (a, b) => parts(tf.complex(a, b).mul(tf.complex(b, a.square())).sub(tf.complex(a, a))),
  [3],
  [3],
);

for (const name of [
  "absoluteDifference",
  "hingeLoss",
  "huberLoss",
  "meanSquaredError",
  "sigmoidCrossEntropy",
  "softmaxCrossEntropy",
]) {
  add(name, (labels, x) => tf.losses[name](labels, x), [2, 3], [2, 3]);
}
add(
  "softmaxCrossEntropy, weighted and smoothed",
  (x) => tf.losses.softmaxCrossEntropy(tf.oneHot([0, 2], 3), x, [1, 3], 0.1),
  [2, 3],
);
add("logLoss", (labels, x) => tf.losses.logLoss(labels, x.sigmoid()), [4], [4]);
add("cosineDistance", (a, b) => tf.losses.cosineDistance(a, b, 1), [2, 3], [2, 3]);
add("dropout", (x) => tf.dropout(x, 0.4, undefined, 3), [8]);
add(
  "customGrad that saves an input, an intermediate and its output",
  tf.customGrad((x, save) => {
    const sine = x.sin();
    const value = sine.mul(x).exp();
    save([x, sine, value]);
    return { value, gradFunc: (dy, [x, sine, y]) => dy.mul(y).mul(sine.add(x.mul(x.cos()))) };
  }),
  [4],
);
