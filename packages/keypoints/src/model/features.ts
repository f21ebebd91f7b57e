import { tf } from "treadle";
import type { InputType } from "../sensor/inputs.js";

/** Score-map pixels to one cell of the descriptor and confidence maps. */
export const STRIDE = 4;

/** What a network makes of a batch of images. */
export interface Features {
  /** [batch, height / 4, width / 4, dim], not normalised. */
  descriptors: tf.Tensor;
  /** [batch, height, width, 1]. */
  scores: tf.Tensor;
  /** [batch, height / 4, width / 4, 1], from 0 to 1. */
  confidence: tf.Tensor;
}

/** What the trainer and `extractKeypoints` need of a network. A `Module` with an `inputType` has it. */
export interface KeypointModel {
  readonly inputType: InputType;
  apply(input: tf.Tensor, options: { training: boolean }): Features;
}

/** For each of some positions, the four cells around it (as rows of the flattened maps) and their weights. */
export interface Corners {
  cells: Int32Array;
  weights: Float32Array;
}

/**
 * The corners of bilinear reads from maps of `shape`, clamped to each map. `positions` holds (row, column) pairs,
 * equally many for each map in turn, and is divided by `stride`.
 */
export function cornersOf(positions: ArrayLike<number>, shape: readonly number[], stride: number): Corners {
  const [batch, height, width] = shape;
  const count = positions.length / 2;
  const cells = new Int32Array(4 * count);
  const weights = new Float32Array(4 * count);
  for (let map = 0, point = 0; map < batch; map++) {
    for (const end = point + count / batch; point < end; point++) {
      const row = Math.min(Math.max(positions[2 * point] / stride, 0), height - 1);
      const column = Math.min(Math.max(positions[2 * point + 1] / stride, 0), width - 1);
      const top = Math.floor(row);
      const left = Math.floor(column);
      const first = (map * height + top) * width + left;
      const right = left < width - 1 ? 1 : 0;
      const below = top < height - 1 ? width : 0;
      const down = row - top;
      const across = column - left;
      const at = 4 * point;
      cells[at] = first;
      cells[at + 1] = first + right;
      cells[at + 2] = first + below;
      cells[at + 3] = first + below + right;
      weights[at] = (1 - down) * (1 - across);
      weights[at + 1] = (1 - down) * across;
      weights[at + 2] = down * (1 - across);
      weights[at + 3] = down * across;
    }
  }
  return { cells, weights };
}

/** Bilinear reads of [batch, height, width, channels] at `positions`, as [batch, points, channels]. */
export function readMaps(maps: tf.Tensor, positions: ArrayLike<number>, stride: number): tf.Tensor {
  const [batch, , , channels] = maps.shape;
  const { cells, weights } = cornersOf(positions, maps.shape, stride);
  const count = cells.length / 4;
  const corners = tf.gather(maps.reshape([-1, channels]), tf.tensor1d(cells, "int32")).reshape([count, 4, channels]);
  return corners
    .mul(tf.tensor(weights, [count, 4, 1]))
    .sum(1)
    .reshape([batch, count / batch, channels]);
}

/** One over a length, from its square; finite at 0. */
export function inverseLength(squared: tf.Tensor): tf.Tensor {
  return tf.rsqrt(tf.maximum(squared, 1e-20));
}

/** Unit descriptors at score-map `positions`, as [batch, points, dim]. They are normalised after the read. */
export function readDescriptors(descriptors: tf.Tensor, positions: ArrayLike<number>): tf.Tensor {
  const read = readMaps(descriptors, positions, STRIDE);
  return read.mul(inverseLength(read.square().sum(-1, true)));
}

/** A map brought to the size of `like`, with corners aligned. */
export function resizeLike(map: tf.Tensor, like: tf.Tensor): tf.Tensor {
  const [, height, width] = like.shape;
  if (map.shape[1] === height && map.shape[2] === width) return map;
  return tf.image.resizeBilinear(map as tf.Tensor4D, [height, width], true);
}
