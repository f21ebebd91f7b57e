import { ConfigError } from "@treadle/core";

/** Points as rows of equal length: a list of lists, or values in row order with the shape `[rows, columns]`. */
export type PointRows = readonly ArrayLike<number>[] | { data: ArrayLike<number>; shape: readonly number[] };

/** `k` neighbours for each query, nearest first. A place with no neighbour holds -1 and an infinite distance. */
export interface Neighbors {
  indices: Int32Array;
  distances: Float64Array;
}

/** Options of {@link SpatialIndex.nearest}. */
export interface NearestOptions {
  /** 1 by default. */
  k?: number;
  /** Only points closer than this count. */
  maxDistance?: number;
  /** Where each cloud of the queries ends; there must be as many as the index has. */
  offsets?: ArrayLike<number>;
}

const LEAF_SIZE = 16;

/**
 * Exact nearest neighbours by Euclidean distance, on a k-d tree. The points are copied.
 *
 * With `offsets`, the running counts of several clouds joined end to end, each cloud of the queries is searched only
 * in the cloud at the same place. Indices still count from the start of the whole.
 */
export class SpatialIndex {
  /** How many points there are. */
  readonly size: number;
  /** How many columns a point has. */
  readonly dimensions: number;
  /** The points in the order of the tree's leaves, and the index that each was given under. */
  readonly #points: Float64Array;
  readonly #order: Int32Array;
  readonly #roots: number[] = [];
  /** Three numbers a node: its first point, the end of its points, and its second child. The first child is next. */
  readonly #nodes: Int32Array;
  /** The lowest and the highest value of each column, for each node. */
  readonly #boxes: Float64Array;
  #nodeCount = 0;

  constructor(points: PointRows, { offsets }: { offsets?: ArrayLike<number> } = {}) {
    const { data, rows, columns } = flatten(points, "points");
    const ends = checkOffsets(offsets, rows);
    this.size = rows;
    this.dimensions = columns;
    this.#order = Int32Array.from({ length: rows }, (_, row) => row);
    const mostNodes = 2 * (Math.ceil(rows / (LEAF_SIZE / 2)) + ends.length);
    this.#nodes = new Int32Array(3 * mostNodes);
    this.#boxes = new Float64Array(2 * columns * mostNodes);
    for (const [cloud, end] of ends.entries()) this.#roots.push(this.#build(data, ends[cloud - 1] ?? 0, end));
    this.#points = new Float64Array(data.length);
    for (let at = 0; at < data.length; at++) {
      this.#points[at] = data[this.#order[Math.floor(at / columns)] * columns + (at % columns)];
    }
  }

  /** The neighbours of each query. A query that is one of the points finds itself. */
  nearest(queries: PointRows, { k = 1, maxDistance = Infinity, offsets }: NearestOptions = {}): Neighbors {
    const { data, rows, columns } = flatten(queries, "queries");
    const ends = checkOffsets(offsets, rows);
    if (!Number.isInteger(k) || k < 1) throw new ConfigError(`k: expected a whole number from 1 up; got ${k}.`);
    if (rows > 0 && this.size > 0 && columns !== this.dimensions) {
      throw new ConfigError(`queries: expected ${this.dimensions} columns, as the points have; got ${columns}.`);
    }
    if (ends.length !== this.#roots.length) {
      throw new ConfigError(`offsets: expected ${this.#roots.length} clouds, as the points have; got ${ends.length}.`);
    }
    const indices = new Int32Array(rows * k).fill(-1);
    const distances = new Float64Array(rows * k).fill(maxDistance ** 2);
    const query = new Float64Array(columns);
    for (let row = 0, cloud = 0; row < rows; row++) {
      while (row >= ends[cloud]) cloud++;
      for (let column = 0; column < columns; column++) query[column] = data[row * columns + column];
      this.#search(this.#roots[cloud], query, indices, distances, row * k, row * k + k - 1);
    }
    for (let at = 0; at < indices.length; at++) distances[at] = indices[at] < 0 ? Infinity : Math.sqrt(distances[at]);
    return { indices, distances };
  }

  #build(data: Float64Array, start: number, end: number): number {
    const node = this.#nodeCount++;
    const columns = this.dimensions;
    let [widest, extent] = [0, 0];
    for (let column = 0; column < columns; column++) {
      let [low, high] = [Infinity, -Infinity];
      for (let at = start; at < end; at++) {
        const value = data[this.#order[at] * columns + column];
        if (value < low) low = value;
        if (value > high) high = value;
      }
      this.#boxes[2 * (node * columns + column)] = low;
      this.#boxes[2 * (node * columns + column) + 1] = high;
      if (high - low > extent) [widest, extent] = [column, high - low];
    }
    this.#nodes.set([start, end], 3 * node);
    if (end - start > LEAF_SIZE) {
      const middle = (start + end) >> 1;
      partition(this.#order.subarray(start, end), middle - start, (row) => data[row * columns + widest]);
      this.#build(data, start, middle);
      this.#nodes[3 * node + 2] = this.#build(data, middle, end);
    }
    return node;
  }

  /** Improves the sorted list of squared distances that lies from `first` to `last`. */
  #search(
    node: number,
    query: Float64Array,
    found: Int32Array,
    squares: Float64Array,
    first: number,
    last: number,
  ): void {
    const second = this.#nodes[3 * node + 2];
    if (second > 0) {
      const toFirst = this.#toBox(node + 1, query);
      const toSecond = this.#toBox(second, query);
      const near = toFirst <= toSecond ? node + 1 : second;
      if (Math.min(toFirst, toSecond) < squares[last]) this.#search(near, query, found, squares, first, last);
      if (Math.max(toFirst, toSecond) < squares[last]) {
        this.#search(node + 1 + second - near, query, found, squares, first, last);
      }
      return;
    }
    const points = this.#points;
    const columns = query.length;
    const x = query[0];
    const y = query[columns === 3 ? 1 : 0];
    const z = query[columns === 3 ? 2 : 0];
    for (let row = this.#nodes[3 * node], end = this.#nodes[3 * node + 1]; row < end; row++) {
      const worst = squares[last];
      let sum = 0;
      let column = 0;
      let at = row * columns;
      if (columns === 3) {
        const a = points[at] - x;
        const b = points[at + 1] - y;
        const c = points[at + 2] - z;
        sum = a * a + b * b + c * c;
        column = 3;
      }
      for (; column + 4 <= columns && sum < worst; column += 4, at += 4) {
        const a = points[at] - query[column];
        const b = points[at + 1] - query[column + 1];
        const c = points[at + 2] - query[column + 2];
        const d = points[at + 3] - query[column + 3];
        sum += a * a + b * b + (c * c + d * d);
      }
      if (sum >= worst) continue;
      for (; column < columns; column++, at++) sum += (points[at] - query[column]) ** 2;
      if (sum >= worst) continue;
      let place = last;
      for (; place > first && squares[place - 1] > sum; place--) {
        squares[place] = squares[place - 1];
        found[place] = found[place - 1];
      }
      squares[place] = sum;
      found[place] = this.#order[row];
    }
  }

  #toBox(node: number, query: Float64Array): number {
    const boxes = this.#boxes;
    let sum = 0;
    for (let column = 0, at = 2 * node * query.length; column < query.length; column++, at += 2) {
      // Twice the gap, without a branch that the processor would guess wrong half of the time.
      const below = boxes[at] - query[column];
      const above = query[column] - boxes[at + 1];
      const gap = below + Math.abs(below) + (above + Math.abs(above));
      sum += gap * gap;
    }
    return sum / 4;
  }
}

/** Reorders `rows` so that none before `middle` has a higher key than any after it. */
function partition(rows: Int32Array, middle: number, keyOf: (row: number) => number): void {
  let [low, high, state] = [0, rows.length - 1, 1];
  while (low < high) {
    // A scattered pivot keeps this linear on sorted and on symmetric shapes.
    state = (state * 48271) % 2147483647;
    const pivot = keyOf(rows[low + (state % (high - low + 1))]);
    let [left, right] = [low, high];
    while (left <= right) {
      while (keyOf(rows[left]) < pivot) left++;
      while (keyOf(rows[right]) > pivot) right--;
      if (left > right) break;
      const held = rows[left];
      rows[left++] = rows[right];
      rows[right--] = held;
    }
    if (middle <= right) high = right;
    else if (middle >= left) low = left;
    else return;
  }
}

function flatten(points: PointRows, name: string): { data: Float64Array; rows: number; columns: number } {
  let [data, rows, columns]: [Float64Array, number, number] = [new Float64Array(), 0, 0];
  if (Array.isArray(points)) {
    [rows, columns] = [points.length, points[0]?.length ?? 0];
    data = new Float64Array(rows * columns);
    for (const [row, values] of points.entries()) {
      if (values?.length !== columns) {
        throw new ConfigError(`${name}[${row}]: expected a row of numbers as long as the first; got ${values}.`);
      }
      data.set(values, row * columns);
    }
  } else {
    const { data: values, shape } = (points ?? {}) as { data?: ArrayLike<number>; shape?: number[] };
    if (shape?.length !== 2 || values?.length !== shape[0] * shape[1]) {
      throw new ConfigError(
        `${name}: expected a list of rows, or { data, shape: [rows, columns] }; ` +
          `got the shape ${JSON.stringify(shape)} with ${values?.length ?? "no"} values.`,
      );
    }
    [data, rows, columns] = [new Float64Array(values), shape[0], shape[1]];
  }
  const bad = data.findIndex((value) => !Number.isFinite(value));
  if (bad >= 0) {
    const place = `[${Math.floor(bad / columns)}][${bad % columns}]`;
    throw new ConfigError(`${name}${place}: expected a finite number; got ${data[bad]}. Leave such points out.`);
  }
  return { data, rows, columns };
}

function checkOffsets(offsets: ArrayLike<number> | undefined, rows: number): number[] {
  const ends = offsets ? Array.from(offsets) : [rows];
  if (ends.at(-1) !== rows || ends.some((end, at) => !Number.isInteger(end) || end < (ends[at - 1] ?? 0))) {
    throw new ConfigError(`offsets: expected running counts that end at ${rows}; got [${ends.slice(0, 20)}].`);
  }
  return ends;
}
