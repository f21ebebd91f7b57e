import { cross, unit, type Vector } from "../meshes/vectors.js";

/** A pinhole camera as Blender has it: it looks along its -z, with y up. */
export interface Camera {
  width: number;
  height: number;
  /** The horizontal field of view, in radians. */
  angleX: number;
  /** Camera to world, 4 by 4, row by row. */
  transform: readonly number[];
}

export const ANGLE_X = (40 * Math.PI) / 180;

/** A camera with z up that sees all within `radius` of the origin. Angles are in radians. */
export function orbitCamera({
  azimuth,
  elevation,
  radius,
  size,
}: Record<"azimuth" | "elevation" | "radius" | "size", number>): Camera {
  const level = Math.cos(elevation);
  const back: Vector = [level * Math.sin(azimuth), -level * Math.cos(azimuth), Math.sin(elevation)];
  const right: Vector = [Math.cos(azimuth), Math.sin(azimuth), 0];
  const up = unit(cross(back, right));
  const distance = (radius || 1) / Math.sin(ANGLE_X / 2);
  const rows = back.flatMap((_, axis) => [right[axis], up[axis], back[axis], distance * back[axis]]);
  return { width: size, height: size, angleX: ANGLE_X, transform: [...rows, 0, 0, 0, 1] };
}

function focalLength({ width, angleX }: Camera): number {
  return width / (2 * Math.tan(angleX / 2));
}

/** Each point as column, row and depth. Whole numbers are the centres of pixels. */
export function project(points: ArrayLike<number>, camera: Camera): Float64Array {
  const { width, height, transform: m } = camera;
  const focal = focalLength(camera);
  const projected = new Float64Array(points.length);
  for (let at = 0; at < points.length; at += 3) {
    const x = points[at] - m[3];
    const y = points[at + 1] - m[7];
    const z = points[at + 2] - m[11];
    const depth = -(m[2] * x + m[6] * y + m[10] * z);
    projected[at] = (width - 1) / 2 + (focal * (m[0] * x + m[4] * y + m[8] * z)) / depth;
    projected[at + 1] = (height - 1) / 2 - (focal * (m[1] * x + m[5] * y + m[9] * z)) / depth;
    projected[at + 2] = depth;
  }
  return projected;
}

/** The world positions of some pixels, given by their place in the depth map. */
export function backProject(pixels: ArrayLike<number>, depth: ArrayLike<number>, camera: Camera): Float32Array {
  const { width, height, transform: m } = camera;
  const focal = focalLength(camera);
  const points = new Float32Array(3 * pixels.length);
  for (let at = 0; at < pixels.length; at++) {
    const distance = depth[pixels[at]];
    const x = (distance * ((pixels[at] % width) + 0.5 - width / 2)) / focal;
    const y = (-distance * (Math.floor(pixels[at] / width) + 0.5 - height / 2)) / focal;
    for (let axis = 0; axis < 3; axis++) {
      points[3 * at + axis] = m[4 * axis] * x + m[4 * axis + 1] * y - m[4 * axis + 2] * distance + m[4 * axis + 3];
    }
  }
  return points;
}
