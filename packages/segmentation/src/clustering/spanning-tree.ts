import { SpatialIndex } from "treadle/data";

/** The edges of a tree over all points, in the order in which they were found. */
export interface SpanningTree {
  from: Int32Array;
  to: Int32Array;
  lengths: Float64Array;
}

/** Points whose rows are padded with zeros to a multiple of four columns. */
export interface PaddedPoints {
  data: Float64Array;
  shape: [rows: number, stride: number];
}

/**
 * The minimum spanning tree under mutual reachability, max(core(a), core(b), |a - b|), by Prim's method: quadratic
 * time and linear memory. Equal lengths are common, and the lowest index wins, so the tree is scikit-learn's.
 */
export function spanningTree(points: PaddedPoints, minSamples: number): SpanningTree {
  const [count, stride] = points.shape;
  // Points outside the tree stay packed at the front of these arrays, so the inner loop reads memory in order.
  const rows = points.data.slice();
  const cores = squaredCores(points, minSamples);
  const ids = Int32Array.from({ length: count }, (_, id) => id);
  const reach = new Float64Array(count).fill(Infinity);
  const sources = new Int32Array(count);
  const tree = { from: new Int32Array(count - 1), to: new Int32Array(count - 1), lengths: new Float64Array(count - 1) };
  const newest = new Float64Array(stride);
  for (let left = count - 1, place = 0; left > 0; left--) {
    const [id, core] = [ids[place], cores[place]];
    newest.set(rows.subarray(place * stride, (place + 1) * stride));
    rows.copyWithin(place * stride, left * stride, (left + 1) * stride);
    for (const column of [ids, cores, reach, sources]) column[place] = column[left];
    place = relax({ rows, cores, ids, reach, sources }, left, newest, id, core);
    const edge = count - 1 - left;
    [tree.from[edge], tree.to[edge], tree.lengths[edge]] = [sources[place], ids[place], Math.sqrt(reach[place])];
  }
  return tree;
}

type Outside = Record<"rows" | "cores" | "reach", Float64Array> & Record<"ids" | "sources", Int32Array>;

/** Lets the tree's newest point shorten the way to each point outside, and gives the place of the nearest. */
function relax(outside: Outside, count: number, newest: Float64Array, id: number, core: number): number {
  const { rows, cores, ids, reach, sources } = outside;
  let nearest = 0;
  let least = Infinity;
  for (let place = 0; place < count; place++) {
    let known = reach[place];
    if (core < known && cores[place] < known) {
      const square = squaredDistance(rows, place * newest.length, newest, known);
      if (square < known) {
        known = Math.max(square, core, cores[place]);
        reach[place] = known;
        sources[place] = id;
      }
    }
    if (known < least || (known === least && ids[place] < ids[nearest])) {
      least = known;
      nearest = place;
    }
  }
  return nearest;
}

/** Stops early, with a value of at least `bound`, once that is reached. */
function squaredDistance(rows: Float64Array, start: number, point: Float64Array, bound: number): number {
  let sum = 0;
  for (let column = 0, at = start; column < point.length && sum < bound; column += 4, at += 4) {
    const a = rows[at] - point[column];
    const b = rows[at + 1] - point[column + 1];
    const c = rows[at + 2] - point[column + 2];
    const d = rows[at + 3] - point[column + 3];
    sum += a * a + b * b + (c * c + d * d);
  }
  return sum;
}

function squaredCores(points: PaddedPoints, minSamples: number): Float64Array {
  const [count, stride] = points.shape;
  const index = new SpatialIndex(points);
  const k = minSamples + 1;
  const cores = new Float64Array(count);
  // In chunks, so that memory does not grow with the number of neighbours.
  const chunk = Math.ceil(2 ** 16 / k);
  for (let start = 0; start < count; start += chunk) {
    const size = Math.min(chunk, count - start);
    const data = points.data.subarray(start * stride, (start + size) * stride);
    const { indices } = index.nearest({ data, shape: [size, stride] }, { k });
    for (let row = 0; row < size; row++) {
      // Measured again as the tree measures, so that a core distance equals the edge that defines it.
      const point = data.subarray(row * stride, (row + 1) * stride);
      cores[start + row] = squaredDistance(points.data, indices[row * k + k - 1] * stride, point, Infinity);
    }
  }
  return cores;
}
