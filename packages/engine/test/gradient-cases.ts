import { gelu, layerNorm } from "@treadle/engine/internal";
import { tf } from "treadle";

/** Each is a name, a function, the shapes of its inputs, and options for `checkGradients`. */
export const cases = [];
const add = (name, f, ...shapes) => cases.push([name, f, shapes]);
const ints = (values, shape?) => tf.tensor(values, shape, "int32");
const show = (...values) => values.map((value) => JSON.stringify(value)).join(" ");
const parts = (z) => tf.stack([tf.real(z), tf.imag(z)]);

for (const name of `abs acos asin asinh atan atanh ceil clone cos cosh elu erf exp expm1 floor leakyRelu log1p logSigmoid
logSoftmax neg relu selu sigmoid sign sin sinh softmax softplus square step tan tanh`.split(/\s+/)) {
  add(name, (x) => tf[name](x.mul(0.8)), [2, 3]);
}
for (const name of ["acosh", "log", "reciprocal", "rsqrt", "sqrt"]) add(name, (x) => tf[name](x.add(2.5)), [2, 3]);
add("relu6", (x) => tf.relu6(x.mul(11)).div(11), [8]);
add("clipByValue", (x) => tf.clipByValue(x, -0.4, 0.4), [8]);
add("gelu", gelu, [2, 3]);

for (const [a, b] of [
  [
    [2, 3],
    [2, 3],
  ],
  [
    [2, 1, 3],
    [4, 1],
  ],
  [[], [2, 2]],
  [[2, 2, 3], [3]],
]) {
  for (const name of ["add", "sub", "mul", "maximum", "minimum", "squaredDifference"])
    add(`${name} ${show(a, b)}`, tf[name], a, b);
  for (const name of ["div", "divNoNan", "atan2"]) add(`${name} ${show(a, b)}`, (x, y) => tf[name](x, y.add(2)), a, b);
  add(`pow ${show(a, b)}`, (x, y) => tf.pow(x.add(2), y), a, b);
  for (const name of ["mod", "floorDiv"])
    add(`${name} ${show(a, b)}`, (x, y) => tf[name](x.mul(0.3).add(5), y.mul(0.1).add(2)).toFloat(), a, b);
  add(`where ${show(a, b)}`, (x, y) => tf.where(x.greater(0), x, y), a, b);
}
add("prelu", tf.prelu, [2, 2, 3], [3]);
add("addN with a repeat", (a, b) => tf.addN([a, b, a]), [3], [3]);
add("a mask from a comparison", (x) => x.mul(x.less(0).toFloat()).add(x.notEqual(0)), [4]);

for (const axis of [undefined, 0, -1, [0, 2]]) {
  for (const name of ["sum", "mean", "max", "min", "prod", "logSumExp", "euclideanNorm"]) {
    add(`${name} ${axis}`, (x) => tf[name](x, axis, axis === 0), [2, 3, 2]);
  }
  add(`moments ${axis}`, (x) => tf.moments(x, axis).variance, [2, 3, 2]);
}
for (const order of [1, 2, Infinity]) add(`norm ${order}`, (x) => tf.norm(x, order, 1), [2, 3]);
for (const name of ["cumsum", "cumprod"]) {
  for (const args of [
    [0, false, false],
    [1, true, false],
    [-1, false, true],
    [1, true, true],
  ]) {
    add(`${name} ${args}`, (x) => tf[name](x, ...args), [2, 5, 3]);
  }
}

add("concat", (a, b) => tf.concat([a, tf.zeros([2, 0]), b, a], -1), [2, 2], [2, 3]);
add("stack", (a, b) => tf.stack([a, b, a], 1), [2, 3], [2, 3]);
add("stack of one", (a) => tf.stack([a]), [2]);
add("unstack, one part unused", (x) => tf.unstack(x, -1)[1], [2, 3]);
add("split, one part unused", (x) => tf.concat(tf.split(x, [1, -1, 2], -1).slice(1), 1), [2, 5]);
add("split in one", (x) => tf.split(x, 1)[0], [2, 2]);
add("slice", (x) => tf.slice(x, [1, 1], [-1, 2]), [3, 4, 2]);
add(
  "pad",
  (x) =>
    tf.pad(
      x,
      [
        [1, 0],
        [2, 1],
      ],
      3,
    ),
  [2, 3],
);
for (const mode of ["reflect", "symmetric"])
  add(
    `mirrorPad ${mode}`,
    (x) =>
      tf.mirrorPad(
        x,
        [
          [1, 2],
          [2, 0],
        ],
        mode,
      ),
    [3, 3],
  );
for (const args of [
  [
    [1, 0],
    [4, 5],
    [2, 3],
  ],
  [[3, 4], [0, 0], [-2, -1], 0, 2],
  [[1, 0], [2, 5], [1, 2], 0, 0, 0, 0, 1],
  [[0, 0, -1], [0, 0, 0], [1, 1, -3], 0, 0, 1, 2],
  [[-1], [0], [1], 0, 0, 0, 0, 1],
]) {
  add(`stridedSlice ${show(...args)}`, (x) => tf.stridedSlice(x, ...args), [4, 5]);
}
add("tile", (x) => tf.tile(x, [2, 1, 3, 1, 2]), [1, 2, 2, 1, 2]);
add("broadcastTo", (x) => tf.broadcastTo(x, [2, 3, 2]), [3, 1]);
add("transpose", (x) => tf.transpose(x, [1, 2, 0]), [2, 3, 2]);
add("reverse", (x) => tf.reverse(x, [0, -1]), [2, 3]);
add("squeeze and expandDims", (x) => tf.expandDims(tf.squeeze(x), -1), [2, 1, 3]);
add("depthToSpace", (x) => tf.depthToSpace(x, 2), [2, 2, 3, 8]);
add(
  "spaceToBatchND",
  (x) =>
    tf.spaceToBatchND(
      x,
      [2, 2],
      [
        [1, 0],
        [0, 0],
      ],
    ),
  [1, 3, 4, 2],
);
add(
  "batchToSpaceND",
  (x) =>
    tf.batchToSpaceND(
      x,
      [2, 2],
      [
        [1, 0],
        [0, 1],
      ],
    ),
  [4, 2, 2, 1],
);
add("depthToSpace NCHW", (x) => tf.depthToSpace(x, 2, "NCHW"), [1, 8, 2, 3]);
add("depthwiseConv2d NCHW", (x, w) => tf.depthwiseConv2d(x, w, 1, "same", "NCHW"), [1, 2, 4, 3], [2, 2, 2, 2]);
add("conv2d with unequal strides", (x, w) => tf.conv2d(x, w, [2, 1], 1), [1, 4, 4, 1], [2, 2, 1, 1]);
add("a product under a mean", (a, b) => a.mul(b).neg().mean(1), [2, 3, 2], [2]);
add("diag", tf.diag, [3]);
add("meshgrid", (a, b) => tf.stack(tf.meshgrid(a, b)), [2], [3]);

for (const axis of [0, 1, -1])
  add(
    `gather ${axis}`,
    (x) =>
      tf.gather(
        x,
        ints([
          [0, 2],
          [0, 0],
        ]),
        axis,
      ),
    [3, 3, 3],
  );
add("gather of a scalar", (x) => tf.gather(x, ints(1), 1), [2, 3]);
for (const axis of [1, 2])
  add(
    `gather in batches ${axis}`,
    (x) =>
      tf.gather(
        x,
        ints([
          [0, 0],
          [2, 1],
        ]),
        axis,
        1,
      ),
    [2, 3, 3],
  );
add(
  "gatherND",
  (x) =>
    tf.gatherND(
      x,
      ints([
        [0, 1],
        [1, 2],
        [0, 1],
      ]),
    ),
  [2, 3, 2],
);
add(
  "scatterND",
  (x) =>
    tf.scatterND(
      ints([
        [0, 1],
        [1, 2],
        [0, 1],
      ]),
      x,
      [2, 3, 2],
    ),
  [3, 2],
);
add("tensorScatterUpdate", (x, u) => tf.tensorScatterUpdate(x, ints([[2], [0], [2]]), u), [4, 2], [3, 2]);
add(
  "sparseToDense",
  (v, d) =>
    tf.sparseToDense(
      ints([
        [0, 1],
        [1, 0],
      ]),
      v,
      [2, 2],
      d,
    ),
  [2],
  [],
);
add("unsortedSegmentSum", (x) => tf.unsortedSegmentSum(x, ints([2, 0, -1, 2]), 3), [4, 2]);
for (const name of ["sparseSegmentSum", "sparseSegmentMean"])
  add(name, (x) => tf.sparse[name](x, ints([0, 2, 2]), ints([0, 0, 1])), [3, 2]);
add("bincount", (w) => tf.bincount(ints([1, 1, 0, 5]), w, 3), [4]);
add(
  "denseBincount",
  (w) =>
    tf.denseBincount(
      ints([
        [1, 1],
        [0, 5],
      ]),
      w,
      3,
    ),
  [2, 2],
);
add("topk", (x) => tf.topk(x, 2).values, [2, 2, 4]);

for (const [ta, tb] of [
  [false, false],
  [true, false],
  [false, true],
  [true, true],
]) {
  for (const [a, b] of [
    [[], []],
    [[2], []],
    [[], [2]],
    [
      [2, 1],
      [1, 3],
    ],
  ]) {
    const shapes = [
      [...a, ...(ta ? [3, 2] : [2, 3])],
      [...b, ...(tb ? [4, 3] : [3, 4])],
    ];
    add(`matMul ${show(ta, tb, a, b)}`, (x, y) => tf.matMul(x, y, ta, tb), ...shapes);
  }
}
add("dot", tf.dot, [2, 3], [3]);
add("outerProduct", tf.outerProduct, [2], [3]);
for (const [equation, ...shapes] of [
  ["ij,jk->ki", [2, 3], [3, 4]],
  ["bij,bkj->bik", [2, 2, 3], [2, 4, 3]],
  ["ij,k->i", [2, 3], [2]],
  ["i,i->", [3], [3]],
  ["ijk->ki", [2, 3, 2]],
]) {
  add(`einsum ${equation}`, (...xs) => tf.einsum(equation, ...xs), ...shapes);
}
add("bandPart", (x) => tf.linalg.bandPart(x, 1, 0), [2, 3, 3]);
add("qr", (x) => tf.concat(tf.linalg.qr(x.add(tf.eye(3).mul(3)))), [3, 3]);
add("gramSchmidt", (x) => tf.linalg.gramSchmidt(x.add(tf.eye(2, 3).mul(3))), [2, 3]);
for (const activation of ["linear", "relu", "elu", "sigmoid"]) {
  add(
    `fused.matMul ${activation}`,
    (a, b, bias) => tf.fused.matMul({ a, b, bias, activation }),
    [2, 2, 3],
    [3, 2],
    [2],
  );
}

const explicit = [
  [0, 0],
  [2, 0],
  [0, 1],
  [0, 0],
];
export const windows = [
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
