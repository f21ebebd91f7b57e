import { ConfigError } from "@treadle/core";
import type { FixedDataset } from "../dataset.js";
import { readIdx } from "../readers/read-idx.js";

/** The two files of an MNIST-like dataset, gzipped or not. */
export interface IdxOptions {
  images: string | URL;
  labels: string | URL;
}

/** An image and the number of its class. */
export type LabelledImage = {
  /** From 0 to 1. */
  x: { data: Float32Array; shape: [height: number, width: number, channels: number] };
  y: number;
};

const UNIT = Float32Array.from({ length: 256 }, (_, byte) => byte / 255);

/** Bytes as numbers from 0 to 1. */
export function toUnit(bytes: ArrayLike<number>, start: number, length: number): Float32Array {
  // Node cuts small buffers from a pool, several times faster than an allocation of their own.
  const { buffer, byteOffset } = Buffer.allocUnsafe(4 * length);
  const values = new Float32Array(buffer, byteOffset, length);
  for (let at = 0; at < length; at++) values[at] = UNIT[bytes[start + at]];
  return values;
}

/** Images and labels in MNIST's format. Bytes are divided by 255; other types keep their values. */
export function idxDataset(options: IdxOptions): FixedDataset<LabelledImage> {
  const images = readIdx(options.images);
  const labels = readIdx(options.labels);
  const [length, ...sizes] = images.shape;
  if (sizes.length === 0 || labels.data.length !== length) {
    throw new ConfigError(
      `Expected images [n, height, width] and n labels; ${options.images} holds [${images.shape}] and ` +
        `${options.labels} holds [${labels.shape}]. Check that they are a pair, and not swapped.`,
    );
  }
  const shape = (sizes.length === 2 ? [...sizes, 1] : sizes) as LabelledImage["x"]["shape"];
  const size = shape.reduce((product, each) => product * each, 1);
  const pixels = (start: number): Float32Array =>
    images.dtype === "uint8"
      ? toUnit(images.data, start, size)
      : new Float32Array(images.data.subarray(start, start + size));
  return { length, get: (index) => ({ x: { data: pixels(index * size), shape }, y: labels.data[index] }) };
}
