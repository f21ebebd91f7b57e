import { ConfigError } from "treadle/core";
import type { HostArray } from "treadle/data";

/**
 * A sample of `n` points. Every array in it whose first axis has `n` entries is a value per point, and follows its
 * point through sampling. The exceptions are `inverse` and the fields whose names start with `origin`, which describe
 * the cloud as it was before sampling.
 */
export type PointCloud = {
  /** Positions, [n, 3]. */
  coord: HostArray;
  normal?: HostArray;
  /** Red, green and blue, from 0 to 255 until `NormalizeColor`. */
  color?: HostArray;
  /** The class of each point, [n]. */
  segment?: HostArray;
  /** What a network sees, [n, columns]; made by `Collect`. */
  feat?: HostArray;
  /** The cell of each point, [n, 3]; made by `GridSample`. */
  gridCoord?: HostArray;
  /** For each point before sampling, the point that now stands for it. */
  inverse?: HostArray;
  originCoord?: HostArray;
  originSegment?: HostArray;
  /** What was added to each position, to bring a cloud in map coordinates near the origin. */
  shift?: readonly number[];
  name?: string;
  [field: string]: unknown;
};

export function isHostArray(value: unknown): value is HostArray {
  return ArrayBuffer.isView((value as HostArray | undefined)?.data) && Array.isArray((value as HostArray).shape);
}

/** The number of points, after checking that there are some. */
export function countPoints(cloud: PointCloud): number {
  const { coord } = cloud;
  if (
    !isHostArray(coord) ||
    coord.shape.length !== 2 ||
    coord.data.length !== 3 * coord.shape[0] ||
    coord.data.length === 0
  ) {
    const got = isHostArray(coord) ? `the shape [${coord.shape}]` : `the fields ${Object.keys(cloud).join(", ")}`;
    throw new ConfigError(
      `${cloud.name ?? "A point cloud"} needs coord: { data: Float32Array, shape: [n, 3] } with n >= 1; got ${got}.`,
    );
  }
  return coord.shape[0];
}

export function isPerPoint(field: string, value: unknown, count: number): value is HostArray {
  return isHostArray(value) && value.shape[0] === count && field !== "inverse" && !field.startsWith("origin");
}

/** An array of the same type as `like`, filled with zeros. */
export function arrayLike(like: HostArray["data"], length: number): HostArray["data"] {
  if (like instanceof Uint8Array) return new Uint8Array(length);
  return like instanceof Int32Array ? new Int32Array(length) : new Float32Array(length);
}

export function takeRows({ data, shape }: HostArray, rows: ArrayLike<number>): HostArray {
  const width = data.length / shape[0];
  const taken = arrayLike(data, rows.length * width);
  for (let row = 0, out = 0; row < rows.length; row++) {
    for (let at = rows[row] * width, end = at + width; at < end; at++) taken[out++] = data[at];
  }
  return { data: taken, shape: [rows.length, ...shape.slice(1)] };
}

/** The cloud of the given points. It has no `inverse`, since that may name a point that is gone. */
export function selectPoints(cloud: PointCloud, rows: ArrayLike<number>): PointCloud {
  const count = countPoints(cloud);
  const fields = Object.entries(cloud).filter(([field]) => field !== "inverse");
  return Object.fromEntries(
    fields.map(([field, value]) => [field, isPerPoint(field, value, count) ? takeRows(value, rows) : value]),
  ) as PointCloud;
}

/** A list as an array of rank 1. */
export function column(data: HostArray["data"]): HostArray {
  return { data, shape: [data.length] };
}

/** Values as rows of three columns. */
export function triples(data: Float32Array | Int32Array): HostArray {
  return { data, shape: [data.length / 3, 3] };
}
