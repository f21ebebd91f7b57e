import { ConfigError, parseOptions, z } from "treadle/core";
import { type Rng, randomInteger } from "treadle/data";
import { boundsOf } from "../meshes/vectors.js";
import { column, countPoints, type PointCloud, selectPoints, triples } from "./point-cloud.js";

/** Options of {@link gridSample} and {@link gridFragments}. */
export interface GridSampleOptions {
  /** The side of a cell. 0.05 by default. */
  gridSize?: number;
  /** Adds `minCoord`, the lowest corner of the lowest cell. */
  minCoord?: boolean;
  /** Adds `displacement`: each point's place in its cell, in [-0.5, 0.5), or with `"normal"` its part along the normal. */
  displacement?: boolean | "normal";
}

export const gridOptions = z.strictObject({
  gridSize: z.number().positive().default(0.05),
  minCoord: z.boolean().default(false),
  displacement: z.union([z.boolean(), z.literal("normal")]).default(false),
});

/** Keeps one random point of each occupied cell, in row-major order of the cells. Adds `gridCoord` and `inverse`. */
export function gridSample(cloud: PointCloud, options: GridSampleOptions, rng: Rng): PointCloud {
  const { described, members, starts } = voxelize(cloud, options);
  const kept = new Int32Array(starts.length - 1);
  const voxels = new Int32Array(members.length);
  for (let voxel = 0; voxel < kept.length; voxel++) {
    kept[voxel] = members[randomInteger(rng, starts[voxel], starts[voxel + 1])];
    for (let at = starts[voxel]; at < starts[voxel + 1]; at++) voxels[members[at]] = voxel;
  }
  const inverse = cloud.inverse ? Int32Array.from(cloud.inverse.data, (point) => voxels[point]) : voxels;
  return { ...selectPoints(described, kept), inverse: column(inverse) };
}

/**
 * Clouds of one point from each occupied cell that together hold every point: as many as the fullest cell has points.
 * Each has `gridCoord`, and in `index` the rows that it took.
 */
export function* gridFragments(cloud: PointCloud, options: GridSampleOptions = {}): Generator<PointCloud> {
  const { described, members, starts } = voxelize(cloud, options);
  const sizes = Int32Array.from(starts.slice(1), (end, voxel) => end - starts[voxel]);
  const fullest = sizes.reduce((most, size) => Math.max(most, size));
  for (let fragment = 0; fragment < fullest; fragment++) {
    const index = sizes.map((size, voxel) => members[starts[voxel] + (fragment % size)]);
    yield { ...selectPoints(described, index), index: column(index) };
  }
}

/** The points sorted by cell, where each cell starts among them, and the cloud with the fields that the grid adds. */
function voxelize(
  cloud: PointCloud,
  options: GridSampleOptions,
): { described: PointCloud; members: Int32Array; starts: number[] } {
  const { gridSize, minCoord, displacement } = parseOptions(gridOptions, options, "GridSample");
  const count = countPoints(cloud);
  const coord = cloud.coord.data;
  const { low, high } = boundsOf(coord);
  const first = low.map((value) => Math.floor(value / gridSize));
  const cells = new Int32Array(3 * count);
  for (let at = 0; at < cells.length; at++) {
    const cell = Math.floor(coord[at] / gridSize) - first[at % 3];
    if (!(cell < 2 ** 31)) {
      throw new ConfigError(
        `GridSample: expected finite points within 2^31 cells of ${gridSize}; got ${coord[at]} in a cloud from [${low}] to [${high}].`,
      );
    }
    cells[at] = cell;
  }
  const compare = (a: number, b: number): number =>
    cells[3 * a] - cells[3 * b] || cells[3 * a + 1] - cells[3 * b + 1] || cells[3 * a + 2] - cells[3 * b + 2];
  const [across, deep, tall] = high.map((value, axis) => Math.floor(value / gridSize) - first[axis] + 1);
  const members = new Int32Array(count);
  if (across * deep * tall * count <= Number.MAX_SAFE_INTEGER) {
    // Cell and point fit in one number, and numbers sort several times faster without a comparator.
    const keys = new Float64Array(count);
    for (let point = 0; point < count; point++) {
      keys[point] = ((cells[3 * point] * deep + cells[3 * point + 1]) * tall + cells[3 * point + 2]) * count + point;
    }
    keys.sort();
    for (let at = 0; at < count; at++) members[at] = keys[at] % count;
  } else members.set(Array.from(members.keys()).sort(compare));
  const starts = [0];
  for (let at = 1; at < count; at++) if (compare(members[at - 1], members[at]) !== 0) starts.push(at);
  starts.push(count);

  const described: PointCloud = { ...cloud, gridCoord: triples(cells) };
  if (minCoord) described.minCoord = first.map((cell) => cell * gridSize);
  if (displacement) {
    const offsets = Float32Array.from(coord, (value, at) => value / gridSize - first[at % 3] - cells[at] - 0.5);
    described.displacement = triples(offsets);
    if (displacement === "normal") {
      const normal = cloud.normal?.data;
      if (!normal) throw new ConfigError('GridSample: displacement "normal" needs a cloud with normals.');
      const data = new Float32Array(count);
      for (let at = 0; at < offsets.length; at++) data[Math.floor(at / 3)] += offsets[at] * normal[at];
      described.displacement = { data, shape: [count, 1] };
    }
  }
  return { described, members, starts };
}
