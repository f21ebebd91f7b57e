import { boundsOf, type Vector } from "../meshes/vectors.js";

/** How a mesh lies in a renderer's world: (x, y, z) is at (x, -z, y) times `scalingFactor`, plus `meshOffset`. */
export interface Frame {
  scalingFactor: number;
  meshOffset: readonly number[];
}

/** The frame that centres points and gives their box a longest side of 1. */
export function unitFrame(points: ArrayLike<number>): Frame {
  const { low, high, centre } = boundsOf(points);
  const scalingFactor = 1 / (Math.max(...high.map((value, axis) => value - low[axis])) || 1);
  const meshOffset: Vector = [-centre[0], centre[2], -centre[1]];
  return { scalingFactor, meshOffset: meshOffset.map((value) => value * scalingFactor) };
}

export function toFrame(points: ArrayLike<number>, { scalingFactor, meshOffset }: Frame): Float64Array {
  const moved = new Float64Array(points.length);
  for (let at = 0; at < points.length; at += 3) {
    moved[at] = points[at] * scalingFactor + meshOffset[0];
    moved[at + 1] = -points[at + 2] * scalingFactor + meshOffset[1];
    moved[at + 2] = points[at + 1] * scalingFactor + meshOffset[2];
  }
  return moved;
}

/** The distance of the farthest point from the origin. */
export function radiusOf(points: Float64Array): number {
  let square = 0;
  for (let at = 0; at < points.length; at += 3) {
    square = Math.max(square, points[at] ** 2 + points[at + 1] ** 2 + points[at + 2] ** 2);
  }
  return Math.sqrt(square);
}
