import { ConfigError } from "treadle/core";
import type { HostArray, Rng } from "treadle/data";
import { column, type PointCloud, triples } from "../points/point-cloud.js";
import { areaVector, colorAt, cornersOf, type Mesh } from "./mesh.js";
import { norm, unit } from "./vectors.js";

/** Points spread evenly over a mesh, with their face's normal, a colour from 0 to 255, and `faceIndex`. */
export function sampleSurface(
  mesh: Mesh,
  count: number,
  rng: Rng,
): PointCloud & Record<"normal" | "color" | "faceIndex", HostArray> {
  if (!Number.isInteger(count) || count < 1)
    throw new ConfigError(`sampleSurface: expected a count from 1 up; got ${count}.`);
  const areas = new Float64Array(mesh.faces.length / 3);
  let total = 0;
  for (let face = 0; face < areas.length; face++) {
    total += norm(areaVector(mesh, face));
    areas[face] = total;
  }
  if (!(total > 0 && Number.isFinite(total))) {
    throw new ConfigError(
      `The mesh has no surface to sample: its ${areas.length} faces have a total area of ${total / 2}.`,
    );
  }
  const [coord, normal, color] = [0, 1, 2].map(() => new Float32Array(3 * count));
  const faceIndex = new Int32Array(count);
  for (let point = 0; point < count; point++) {
    const face = firstAbove(areas, rng() * total);
    let [u, v] = [rng(), rng()];
    if (u + v > 1) [u, v] = [1 - u, 1 - v];
    const [a, b, c] = cornersOf(mesh, face);
    coord.set(
      a.map((value, axis) => value + u * (b[axis] - value) + v * (c[axis] - value)),
      3 * point,
    );
    normal.set(unit(areaVector(mesh, face)), 3 * point);
    color.set(
      colorAt(mesh, face, u, v).map((value) => 255 * value),
      3 * point,
    );
    faceIndex[point] = face;
  }
  return { coord: triples(coord), normal: triples(normal), color: triples(color), faceIndex: column(faceIndex) };
}

function firstAbove(rising: Float64Array, value: number): number {
  let [low, high] = [0, rising.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rising[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}
