import { tf } from "@treadle/engine";
import { check, checkCount } from "../checks.js";

/** One number for both directions, or [height, width]. */
export type Size2d = number | readonly [number, number];

export type Pair = [number, number];

/** What to add [before, after] along the height, then along the width. */
export type Borders = [Pair, Pair];

export function toPair(where: string, size: Size2d, least = 1): Pair {
  const pair = typeof size === "number" ? [size, size] : size;
  check(Array.isArray(pair) && pair.length === 2, where, "a number or [height, width]", size);
  return [checkCount(where, pair[0], least), checkCount(where, pair[1], least)];
}

export function checkChannels(layer: string, inChannels: number, outChannels: number, groups: number): void {
  checkCount(`${layer}: inChannels`, inChannels);
  checkCount(`${layer}: outChannels`, outChannels);
  checkCount(`${layer}: groups`, groups);
  const divides = inChannels % groups === 0 && outChannels % groups === 0;
  check(divides, `${layer}: groups`, `a divisor of both ${inChannels} and ${outChannels} channels`, groups);
}

/** How many pixels a dilated kernel spans. */
export function spanOf(kernelSize: Pair, dilation: Pair): Pair {
  return [dilation[0] * (kernelSize[0] - 1) + 1, dilation[1] * (kernelSize[1] - 1) + 1];
}

/** tfjs's form of `borders`. */
export function explicitPadding(borders: Borders): "valid" | [Pair, Pair, Pair, Pair] {
  return borders.flat().every((size) => size === 0) ? "valid" : [[0, 0], borders[0], borders[1], [0, 0]];
}

/** Convolves each group of channels with its share of the last axis of `weight`. */
export function inGroups(
  x: tf.Tensor4D,
  weight: tf.Tensor4D,
  groups: number,
  convolve: (x: tf.Tensor4D, weight: tf.Tensor4D) => tf.Tensor4D,
): tf.Tensor4D {
  if (groups === 1) return convolve(x, weight);
  const weights = tf.split<tf.Tensor4D>(weight, groups, 3);
  const outputs = tf.split<tf.Tensor4D>(x, groups, 3).map((part, group) => convolve(part, weights[group]));
  return tf.concat(outputs, 3);
}
