import { gelu } from "@treadle/engine/internal";
import { tf } from "treadle";
import { add, ints, show } from "./table.js";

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
  ["...ij,...jk", [2, 1, 2, 3], [2, 3, 2]],
  ["bi,oij,bj->bo", [2, 3], [2, 3, 2], [2, 2]],
  ["iji->ji", [2, 3, 2]],
]) {
  add(`einsum ${equation}`, (...xs) => tf.einsum(equation, ...xs), ...shapes);
}
add("softmax along the first axis", (x) => tf.softmax(x, 0), [3, 2]);
add("logSoftmax along a middle axis", (x) => tf.logSoftmax(x, -2), [2, 3, 2]);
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
