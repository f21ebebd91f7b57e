import { type Image, invertHomography } from "treadle/media";

/** Two views of one scene, with all it takes to find each pixel of the first in the second. A dataset's sample. */
export interface PosedPair {
  /** RGB in [0, 1]. Both have one size. */
  image0: Image;
  image1: Image;
  /** One channel, of any size: the distance along the camera's axis. 0 is unknown. */
  depth0: Image;
  depth1: Image;
  /** The size that `intrinsics0` is for. */
  originalSize0: readonly [width: number, height: number];
  originalSize1: readonly [width: number, height: number];
  /** K: 9 numbers, row by row. */
  intrinsics0: readonly number[];
  intrinsics1: readonly number[];
  /** [R t], from camera 0 to camera 1: 12 numbers, row by row. */
  pose: readonly number[];
}

/** The size of a map, in pixels. */
export interface MapSize {
  height: number;
  width: number;
}

/** Points seen in both images. Positions are (row, column), one after the other. */
export interface Correspondences {
  positions0: ArrayLike<number>;
  positions1: ArrayLike<number>;
}

/** Pixels of image 0, in row-major order, and where they fall in image 1. */
export interface WarpedPoints extends Correspondences {
  positions0: Float64Array;
  positions1: Float64Array;
  /** Of each pixel, row * width + column. */
  indices: Int32Array;
}

/** Options of {@link warpPair}. */
export interface WarpPairOptions extends Partial<MapSize> {
  /** How far a point's depth in camera 1 may be from that camera's depth map, in the depth's unit. Default 0.05. */
  depthTolerance?: number;
}

/** The intrinsics of an image of `originalSize`, for a map of another size. */
export function scaleIntrinsics(
  intrinsics: readonly number[],
  [originalWidth, originalHeight]: readonly [width: number, height: number],
  { height, width }: MapSize,
): number[] {
  const divisors = [originalWidth / width, originalHeight / height, 1];
  return Array.from(intrinsics, (value, at) => value / divisors[Math.floor(at / 3)]);
}

/** Picks the pixels that {@link scaleIntrinsics} implies. Averaging would invent depths between surfaces. */
export function resampleDepth(depth: Image, { height, width }: MapSize): Image {
  const [rows, columns] = depth.shape;
  if (rows === height && columns === width) return depth;
  const data = new Float32Array(height * width);
  for (let row = 0; row < height; row++) {
    const start = Math.min(rows - 1, Math.round((row * rows) / height)) * columns;
    for (let column = 0; column < width; column++) {
      data[row * width + column] = depth.data[start + Math.min(columns - 1, Math.round((column * columns) / width))];
    }
  }
  return { data, shape: [height, width, 1] };
}

/** A bilinear read, or NaN unless the floor and ceiling neighbours all lie inside the map and are above 0. */
function readDepth({ data, shape }: Image, row: number, column: number): number {
  const width = shape[1];
  if (!(row >= 0 && column >= 0 && row <= shape[0] - 1 && column <= width - 1)) return Number.NaN;
  const top = Math.floor(row);
  const left = Math.floor(column);
  const at = top * width + left;
  const right = Math.ceil(column) - left;
  const below = (Math.ceil(row) - top) * width;
  const a = data[at];
  const b = data[at + right];
  const c = data[at + below];
  const d = data[at + below + right];
  if (!(a > 0 && b > 0 && c > 0 && d > 0)) return Number.NaN;
  const upper = a + (b - a) * (column - left);
  return upper + (c + (d - c) * (column - left) - upper) * (row - top);
}

/**
 * Carries every pixel of image 0 into image 1 by its depth and the pose, on maps of `height` by `width` (default: the
 * size of `depth0`). `all` has the points in front of camera 1 with a known depth in both images. `visible` leaves out
 * the occluded ones.
 */
export function warpPair(
  pair: Omit<PosedPair, "image0" | "image1">,
  { height = pair.depth0.shape[0], width = pair.depth0.shape[1], depthTolerance = 0.05 }: WarpPairOptions = {},
): { all: WarpedPoints; visible: WarpedPoints } {
  const size = { height, width };
  const depth0 = resampleDepth(pair.depth0, size).data;
  const depth1 = resampleDepth(pair.depth1, size);
  const back = invertHomography(scaleIntrinsics(pair.intrinsics0, pair.originalSize0, size));
  const k = scaleIntrinsics(pair.intrinsics1, pair.originalSize1, size);
  const p = pair.pose;
  const all = new PointList(height * width, width);
  const visible = new PointList(height * width, width);
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const z0 = depth0[row * width + column];
      if (!(z0 > 0)) continue;
      const a = z0 * (back[0] * column + back[1] * row + back[2]);
      const b = z0 * (back[3] * column + back[4] * row + back[5]);
      const c = z0 * (back[6] * column + back[7] * row + back[8]);
      const x = p[0] * a + p[1] * b + p[2] * c + p[3];
      const y = p[4] * a + p[5] * b + p[6] * c + p[7];
      const z = p[8] * a + p[9] * b + p[10] * c + p[11];
      if (!(z > 0)) continue;
      const u = (k[0] * x + k[1] * y) / z + k[2];
      const v = (k[3] * x + k[4] * y) / z + k[5];
      const z1 = readDepth(depth1, v, u);
      if (Number.isNaN(z1)) continue;
      all.add(row, column, v, u);
      if (Math.abs(z - z1) < depthTolerance) visible.add(row, column, v, u);
    }
  }
  return { all: all.finish(), visible: visible.finish() };
}

class PointList {
  readonly #points: WarpedPoints;
  #count = 0;

  constructor(
    capacity: number,
    readonly width: number,
  ) {
    const positions = (): Float64Array => new Float64Array(2 * capacity);
    this.#points = { positions0: positions(), positions1: positions(), indices: new Int32Array(capacity) };
  }

  add(row0: number, column0: number, row1: number, column1: number): void {
    const { positions0, positions1, indices } = this.#points;
    const at = this.#count++;
    positions0[2 * at] = row0;
    positions0[2 * at + 1] = column0;
    positions1[2 * at] = row1;
    positions1[2 * at + 1] = column1;
    indices[at] = row0 * this.width + column0;
  }

  finish(): WarpedPoints {
    const { positions0, positions1, indices } = this.#points;
    return {
      positions0: positions0.subarray(0, 2 * this.#count),
      positions1: positions1.subarray(0, 2 * this.#count),
      indices: indices.subarray(0, this.#count),
    };
  }
}
