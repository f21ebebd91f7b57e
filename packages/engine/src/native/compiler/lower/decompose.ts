// TensorFlow's composite ops, as the plain ones that they are made of. Those fuse with their neighbours.
import {
  add,
  div,
  ints,
  mul,
  pad,
  range,
  reduce,
  reshape,
  slice,
  sub,
  transpose,
  unary,
  valuesOf,
} from "../../graph/build.js";
import { isEmpty, type Op, op, type Shape, sizeOf, type Term } from "../../graph/term.js";
import type { Replacement } from "../../optimize/rewrite.js";

const PIXELS = [0, 1, 2];
const flat = (x: Term): Term => reshape(x, [sizeOf(x.shape)]);
const shifted = (x: Term): Term => sub(x, reduce("Max", x, [1]));

/** It keeps the mean and the inverse deviation for its gradient. */
function batchNorm({ inputs: [x, scale, offset], attrs }: Op): Term[] {
  const count = sizeOf(x.shape.slice(0, -1));
  const mean = flat(reduce("Mean", x, PIXELS));
  const variance = flat(reduce("Mean", unary("Square", sub(x, mean)), PIXELS));
  const inverse = unary("Rsqrt", add(variance, (attrs.epsilon as { float: number }).float));
  const y = add(mul(sub(x, mean), mul(inverse, scale)), offset);
  return [y, mean, mul(variance, count / Math.max(1, count - 1)), mean, inverse, inverse];
}

function batchNormGradient({ inputs: [dy, x, scale, mean, inverse] }: Op): Term[] {
  const count = sizeOf(x.shape.slice(0, -1));
  const dOffset = flat(reduce("Sum", dy, PIXELS));
  const dScale = mul(flat(reduce("Sum", mul(dy, sub(x, mean)), PIXELS)), inverse);
  const explained = mul(sub(x, mean), mul(div(dScale, count), inverse));
  return [mul(sub(sub(dy, div(dOffset, count)), explained), mul(inverse, scale)), dScale, dOffset];
}

/** An image's axes, each followed by the positions within a block. */
const withBlocks = ([batch, ...rest]: Shape, blocks: Shape): Shape => [
  batch,
  ...blocks.flatMap((block, axis) => [rest[axis], block]),
  sizeOf(rest.slice(blocks.length)),
];

/** The axes of `withBlocks`, in the order that takes the positions within a block to the front. */
const blocksFirst = ({ length }: Shape): number[] => [
  ...range(length).map((axis) => 2 * axis + 2),
  0,
  ...range(length).map((axis) => 2 * axis + 1),
  2 * length + 1,
];

const sidesOf = ({ shape }: Term, given: Term): number[][] =>
  shape.map((_, axis) =>
    axis > 0 && axis <= given.shape[0] ? (valuesOf(given) as number[]).slice(2 * axis - 2, 2 * axis) : [0, 0],
  );

function spaceToBatch({ inputs: [x, given, paddings], outputs: [{ shape }] }: Op): Term {
  const blocks = valuesOf(given) as Shape;
  const cut = reshape(pad(x, sidesOf(x, paddings)), withBlocks(shape.with(0, x.shape[0]), blocks));
  return reshape(transpose(cut, blocksFirst(blocks)), shape);
}

function batchToSpace({ inputs: [x, given, crops], outputs: [{ shape }] }: Op): Term {
  const [blocks, sides] = [valuesOf(given) as Shape, sidesOf(x, crops)];
  const [cut, order] = [withBlocks(x.shape.with(0, shape[0]), blocks), blocksFirst(blocks)];
  const joined = transpose(
    reshape(
      x,
      order.map((axis) => cut[axis]),
    ),
    cut.map((_, axis) => order.indexOf(axis)),
  );
  const whole = shape.map((length, axis) => length + sides[axis][0] + sides[axis][1]);
  return slice(
    reshape(joined, whole),
    sides.map(([before]) => before),
    shape,
  );
}

/** By how much `large` is larger, if each pixel just repeats. With powers of two, no rounding picks another pixel. */
function repeatsOf({ attrs }: Op, small: Term, large: Term): Shape | undefined {
  const factors = [1, 2].map((axis) => large.shape[axis] / small.shape[axis]);
  return !attrs.align_corners && factors.every((factor) => factor >= 1 && Number.isInteger(Math.log2(factor)))
    ? factors
    : undefined;
}

export function decompose(node: Op): Replacement {
  const [[x], [y]] = [node.inputs, node.outputs];
  if (!x || isEmpty(x)) return undefined;
  switch (node.type) {
    case "Softmax": {
      const grown = unary("Exp", shifted(x));
      return div(grown, reduce("Sum", grown, [1]));
    }
    case "LogSoftmax":
      return sub(shifted(x), unary("Log", reduce("Sum", unary("Exp", shifted(x)), [1])));
    case "L2Loss":
      return mul(reshape(reduce("Sum", unary("Square", x), range(x.shape.length)), []), 0.5);
    case "FusedBatchNormV3":
      return batchNorm(node);
    case "FusedBatchNormGradV3":
      return batchNormGradient(node);
    case "SpaceToBatchND":
      return spaceToBatch(node);
    case "BatchToSpaceND":
      return batchToSpace(node);
    case "ResizeNearestNeighbor": {
      const factors = repeatsOf(node, x, y);
      if (!factors) return undefined;
      const shape = withBlocks(x.shape, factors);
      return reshape(
        op("BroadcastTo", [reshape(x, withBlocks(x.shape, [1, 1])), ints(shape)], { shape, dtype: x.dtype }),
        y.shape,
      );
    }
    case "ResizeNearestNeighborGrad": {
      const factors = repeatsOf(node, y, x);
      return factors && reshape(reduce("Sum", reshape(x, withBlocks(y.shape, factors)), [2, 4]), y.shape);
    }
    default:
      return undefined;
  }
}
