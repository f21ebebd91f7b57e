import { type HostArray, SpatialIndex } from "treadle/data";
import { column, takeRows } from "./point-cloud.js";

/** Each level keeps every fourth point of the one before, which on a surface doubles their spacing. */
const STRIDE = 4;

/**
 * What a network needs to look around each point, never across an offset. Level 0 is all points. For each level l,
 * `near<l>` [n, k] holds the nearest points of that level. Above level 0, `pick<l>` is each point's row in the level
 * below, `pool<l>` its nearest points there, and `up<l>` takes each point below to its nearest here. For the last
 * level, `members` [clouds, m] lists each cloud's points, with repeats, and `cloud` is the way back.
 * Shapes depend only on the number of rows and of clouds, and on a power of two for m; spare rows point at row 0.
 */
export function neighborhoods(
  all: HostArray,
  offsets: ArrayLike<number>,
  k: number,
  levels: number,
): Record<string, HostArray> {
  const found: Record<string, HostArray> = {};
  let level = new Level(all, Array.from(offsets));
  found.near0 = level.nearestTo(level, k);
  for (let number = 1; number < levels; number++) {
    const below = level;
    const picks = new Int32Array(Math.ceil(below.rows / STRIDE) + offsets.length);
    let count = 0;
    const ends = below.ends.map((end, cloud) => {
      for (let row = below.ends[cloud - 1] ?? 0; row < end; row += STRIDE) picks[count++] = row;
      return count;
    });
    level = new Level(takeRows(below.coord, picks), ends);
    found[`pick${number}`] = column(picks);
    found[`pool${number}`] = below.nearestTo(level, k);
    found[`near${number}`] = level.nearestTo(level, k);
    found[`up${number}`] = column(level.nearestTo(below, 1).data);
  }
  const spans = level.ends.map((end, cloud) => [level.ends[cloud - 1] ?? 0, end]);
  const width = 2 ** Math.ceil(Math.log2(Math.max(...spans.map(([start, end]) => end - start))));
  const [members, cloud] = [new Int32Array(spans.length * width), new Int32Array(level.rows)];
  for (const [at, [start, end]] of spans.entries()) {
    cloud.fill(at, start, end);
    for (let place = 0; place < width; place++) members[at * width + place] = Math.min(start + place, end - 1);
  }
  return { ...found, members: { data: members, shape: [spans.length, width] }, cloud: column(cloud) };
}

class Level {
  readonly rows: number;
  readonly #points: HostArray;
  readonly #index: SpatialIndex;

  constructor(
    readonly coord: HostArray,
    readonly ends: number[],
  ) {
    const count = ends[ends.length - 1];
    this.rows = coord.shape[0];
    this.#points = { data: coord.data.subarray(0, 3 * count), shape: [count, 3] };
    this.#index = new SpatialIndex(this.#points, { offsets: ends });
  }

  /** For each row of `other`, its `k` nearest points here. A cloud with fewer repeats its last. */
  nearestTo(other: Level, k: number): HostArray {
    const { indices } = this.#index.nearest(other.#points, { k, offsets: other.ends });
    const data = new Int32Array(other.rows * k);
    for (let at = 0; at < indices.length; at++) data[at] = indices[at] < 0 ? data[at - 1] : indices[at];
    return { data, shape: [other.rows, k] };
  }
}
