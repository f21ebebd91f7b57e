import { ConfigError, parseOptions, z } from "treadle";

/** Matrices as numbers, row by row. */
export interface Camera {
  /** 3 by 3, in pixels of the image file. */
  K: number[];
  /** [R t], 3 by 4, from the world to the camera. */
  pose: number[];
}

const matrix = z.union([z.array(z.number()), z.array(z.array(z.number()))]).transform((rows) => rows.flat());
const cameraSchema = z.looseObject({ K: matrix, pose: matrix });
const AXES = [0, 1, 2];

/** A camera from JSON. A transposed or scaled matrix is refused, since it would only show as pairs that do not overlap. */
export function parseCamera(value: unknown, where: string): Camera {
  const { K, pose } = parseOptions(cameraSchema, value, where);
  if (K.length !== 9 || !(K[0] > 0 && K[4] > 0) || K.slice(6).join() !== "0,0,1") {
    throw new ConfigError(
      `${where}.K: expected [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0; got [${K.slice(0, 16)}].`,
    );
  }
  const isRotation = AXES.every((i) =>
    AXES.every((j) => Math.abs(rowProduct(pose, i, pose, j) - Number(i === j)) < 0.01),
  );
  if (!isRotation || (pose.length !== 12 && pose.slice(12).join() !== "0,0,0,1")) {
    throw new ConfigError(
      `${where}.pose: expected the rows of [R t], 3 by 4 or 4 by 4, with R a rotation; got [${pose.slice(0, 20)}].`,
    );
  }
  return { K, pose: pose.slice(0, 12) };
}

/** The pose that takes points from camera 0 to camera 1. */
export function relativePose(pose0: readonly number[], pose1: readonly number[]): number[] {
  return AXES.flatMap((i) => {
    const row = AXES.map((j) => rowProduct(pose1, i, pose0, j));
    return [...row, row.reduce((rest, value, j) => rest - value * pose0[4 * j + 3], pose1[4 * i + 3])];
  });
}

function rowProduct(a: readonly number[], i: number, b: readonly number[], j: number): number {
  return AXES.reduce((sum, k) => sum + a[4 * i + k] * b[4 * j + k], 0);
}
