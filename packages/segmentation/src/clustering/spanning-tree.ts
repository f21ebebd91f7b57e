import { SpatialIndex } from "treadle/data";
import { DistanceScreen } from "./distance-screen.js";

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
  const screen = new DistanceScreen(points.data, count, stride);
  // Points outside the tree stay packed at the front of the screen and of these arrays.
  const outside = {
    ids: Int32Array.from({ length: count }, (_, id) => id),
    cores: squaredCores(points, minSamples + 1, screen),
    reach: new Float64Array(count).fill(Infinity),
    limits: new Float64Array(count).fill(Infinity),
    sources: new Int32Array(count),
  };
  const { ids, cores, reach, limits, sources } = outside;
  const tree = { from: new Int32Array(count - 1), to: new Int32Array(count - 1), lengths: new Float64Array(count - 1) };
  for (let left = count - 1, place = 0; left > 0; left--) {
    const [id, core] = [ids[place], cores[place]];
    screen.aim(place);
    screen.move(left, place);
    for (const column of [ids, cores, reach, limits, sources]) column[place] = column[left];
    place = relax(points, screen, outside, left, id, core);
    const edge = count - 1 - left;
    [tree.from[edge], tree.to[edge], tree.lengths[edge]] = [sources[place], ids[place], Math.sqrt(reach[place])];
  }
  return tree;
}

/** `reach` is the squared length of the best edge from the tree, and `limits` the estimate that a better one needs. */
type Outside = Record<"cores" | "reach" | "limits", Float64Array> & Record<"ids" | "sources", Int32Array>;

/** Lets the tree's newest point shorten the way to each point outside, and gives the place of the nearest. */
function relax(
  points: PaddedPoints,
  screen: DistanceScreen,
  outside: Outside,
  count: number,
  id: number,
  core: number,
): number {
  const { ids, cores, reach, limits, sources } = outside;
  const estimates = screen.estimate(count);
  let nearest = 0;
  let least = Infinity;
  for (let place = 0; place < count; place++) {
    if (estimates[place] <= limits[place] && core < reach[place]) {
      const square = Math.max(squaredDistance(points, id, ids[place]), core, cores[place]);
      if (square < reach[place]) {
        reach[place] = square;
        sources[place] = id;
        // No edge is shorter than its point's core distance.
        limits[place] = square === cores[place] ? -1 : screen.limitFor(square);
      }
    }
    if (reach[place] <= least && (reach[place] < least || ids[place] < ids[nearest])) {
      least = reach[place];
      nearest = place;
    }
  }
  return nearest;
}

function squaredDistance({ data, shape }: PaddedPoints, first: number, second: number): number {
  const stride = shape[1];
  let sum = 0;
  for (let a = first * stride, b = second * stride, end = a + stride; a < end; a++, b++) {
    const difference = data[a] - data[b];
    sum += difference * difference;
  }
  return sum;
}

/** Each point's squared distance to its k-th nearest, itself included. */
function squaredCores(points: PaddedPoints, k: number, screen: DistanceScreen): Float64Array {
  const [count] = points.shape;
  const probes = 32;
  let close = 0;
  for (let probe = 0; probe < probes; probe++) {
    screen.aim(Math.floor((probe * count) / probes));
    const sorted = screen.estimate(count).slice(0, count).sort();
    close += sorted.findLastIndex((square) => square <= 4 * sorted[k - 1]) + 1;
  }
  // A k-d tree pays only where it can rule most points out: with few columns, or many clusters far apart.
  return close / probes < 0.08 * count ? coresByTree(points, k) : coresByScreen(points, k, screen);
}

function coresByTree(points: PaddedPoints, k: number): Float64Array {
  const [count, stride] = points.shape;
  const index = new SpatialIndex(points);
  const cores = new Float64Array(count);
  // In chunks, so that memory does not grow with the number of neighbours.
  const chunk = Math.ceil(2 ** 16 / k);
  for (let start = 0; start < count; start += chunk) {
    const size = Math.min(chunk, count - start);
    const data = points.data.subarray(start * stride, (start + size) * stride);
    const { indices } = index.nearest({ data, shape: [size, stride] }, { k });
    // Measured again as edges are, so that a core distance equals the edge that defines it.
    for (let row = 0; row < size; row++)
      cores[start + row] = squaredDistance(points, start + row, indices[row * k + k - 1]);
  }
  return cores;
}

function coresByScreen(points: PaddedPoints, k: number, screen: DistanceScreen): Float64Array {
  const nearest = new Float64Array(k);
  return Float64Array.from({ length: points.shape[0] }, (_, point) => {
    screen.aim(point);
    nearest.fill(Infinity);
    screen.estimate(points.shape[0]);
    // Starting at the point itself finds near rows early when the rows are in some spatial order.
    keepNearest(points, screen, nearest, point, point, points.shape[0]);
    keepNearest(points, screen, nearest, point, 0, point);
    return nearest[k - 1];
  });
}

/** Improves a sorted list of squared distances from `point` with the rows from `start` up to `end`. */
function keepNearest(
  points: PaddedPoints,
  screen: DistanceScreen,
  nearest: Float64Array,
  point: number,
  start: number,
  end: number,
): void {
  const last = nearest.length - 1;
  let limit = screen.limitFor(nearest[last]);
  for (let row = screen.nextWithin(limit, start, end); row < end; row = screen.nextWithin(limit, row + 1, end)) {
    const square = squaredDistance(points, point, row);
    if (square >= nearest[last]) continue;
    let place = last;
    for (; place > 0 && nearest[place - 1] > square; place--) nearest[place] = nearest[place - 1];
    nearest[place] = square;
    limit = nearest[last] === 0 ? -1 : screen.limitFor(nearest[last]);
  }
}
