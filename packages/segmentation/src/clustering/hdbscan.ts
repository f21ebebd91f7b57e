import { ConfigError, parseOptions, z } from "treadle/core";
import type { PointRows } from "treadle/data";
import { type PaddedPoints, type SpanningTree, spanningTree } from "./spanning-tree.js";

/** Options of {@link hdbscan}. */
export interface HdbscanOptions {
  /** The fewest points that make a cluster. 5 by default. */
  minClusterSize?: number;
  /** Density is judged by this many nearest other points; scikit-learn's `min_samples` is one more. By default `minClusterSize`. */
  minSamples?: number;
  /** Clusters that part at a smaller distance than this stay one. 0 by default. */
  clusterSelectionEpsilon?: number;
  /** Whether all the points may form one cluster. False by default. */
  allowSingleCluster?: boolean;
}

export const hdbscanOptions = z.strictObject({
  minClusterSize: z.int().min(2).optional(),
  minSamples: z.int().min(0).optional(),
  clusterSelectionEpsilon: z.number().min(0).optional(),
  allowSingleCluster: z.boolean().optional(),
});

/** Clusters, parents first, and for each point the last cluster that it was in and the density at which it left. */
interface Hierarchy {
  clusters: { parent: number; birth: number; stability: number; densest: number }[];
  owners: Int32Array;
  exits: Float64Array;
}

/** Stands for the density at distance 0, and keeps sums of densities finite. */
const MAX_DENSITY = 1e200;

/**
 * Clusters points by density, with Euclidean distance (HDBSCAN*; Campello, Moulavi and Sander, 2013). Gives each point
 * a label from 0 up, or -1 for noise. Time is quadratic in the number of points, and memory linear.
 */
export function hdbscan(points: PointRows, options: HdbscanOptions = {}): number[] {
  const given = parseOptions(hdbscanOptions, options, "hdbscan");
  const { minClusterSize = 5, minSamples = minClusterSize, clusterSelectionEpsilon: epsilon = 0 } = given;
  const padded = pad(points);
  const [count] = padded.shape;
  if (count < minClusterSize || count <= minSamples) return new Array(count).fill(-1);

  const { clusters, owners, exits } = condense(spanningTree(padded, minSamples), minClusterSize);
  const selected = select(clusters, epsilon, given.allowSingleCluster ?? false);
  const labels: number[] = [];
  let next = 0;
  for (const [cluster, { parent }] of clusters.entries()) {
    labels.push(labels[parent] >= 0 ? labels[parent] : selected[cluster] ? next++ : -1);
  }
  // Every point was once in the root, so as scikit-learn does, a selected root keeps only its dense points.
  const threshold = selected[0] ? (epsilon > 0 ? 1 / epsilon : clusters[0].densest) : 0;
  return Array.from(owners, (owner, point) => (exits[point] >= threshold ? labels[owner] : -1));
}

function condense({ from, to, lengths }: SpanningTree, minClusterSize: number): Hierarchy {
  const count = lengths.length + 1;
  // Equal edges may merge in any order. Taking the one found last first agrees most often with scikit-learn.
  const edges = Int32Array.from(lengths.keys()).sort((a, b) => lengths[a] - lengths[b] || b - a);
  // Nodes below `count` are points; node `count + i` is the merge along the i-th shortest edge.
  const tops = Int32Array.from({ length: 2 * count - 1 }, (_, node) => node);
  const sizes = new Int32Array(2 * count - 1).fill(1);
  const children = new Int32Array(2 * edges.length);
  const topOf = (point: number): number => {
    let node = point;
    while (tops[node] !== node) node = tops[node] = tops[tops[node]];
    return node;
  };
  for (const [merge, edge] of edges.entries()) {
    const [left, right] = [topOf(from[edge]), topOf(to[edge])];
    children.set([left, right], 2 * merge);
    tops[left] = tops[right] = count + merge;
    sizes[count + merge] = sizes[left] + sizes[right];
  }

  const clusters = [{ parent: -1, birth: 0, stability: 0, densest: 0 }];
  const owners = new Int32Array(2 * count - 1);
  const exits = new Float64Array(2 * count - 1).fill(-1);
  for (let merge = edges.length - 1; merge >= 0; merge--) {
    const node = count + merge;
    const cluster = clusters[owners[node]];
    const density = Math.min(MAX_DENSITY, 1 / lengths[edges[merge]]);
    const sides = [children[2 * merge], children[2 * merge + 1]];
    const splits = sides.every((side) => sizes[side] >= minClusterSize);
    for (const side of sides) {
      [owners[side], exits[side]] = [owners[node], exits[node]];
      if (exits[node] >= 0 || (!splits && sizes[side] >= minClusterSize)) continue;
      cluster.stability += (density - cluster.birth) * sizes[side];
      cluster.densest = density;
      if (splits) owners[side] = clusters.push({ parent: owners[node], birth: density, stability: 0, densest: 0 }) - 1;
      else exits[side] = density;
    }
  }
  return { clusters, owners: owners.subarray(0, count), exits: exits.subarray(0, count) };
}

/** Marks clusters by excess of mass. A mark below another mark does not count. */
function select(clusters: Hierarchy["clusters"], epsilon: number, allowRoot: boolean): boolean[] {
  const below = new Float64Array(clusters.length);
  const stable = clusters.map(() => false);
  for (let cluster = clusters.length - 1; cluster >= (allowRoot ? 0 : 1); cluster--) {
    const { parent, stability } = clusters[cluster];
    stable[cluster] = stability >= below[cluster];
    if (parent >= 0) below[parent] += Math.max(stability, below[cluster]);
  }
  const selected = clusters.map(() => false);
  const covered = clusters.map(() => false);
  for (const [cluster, { parent }] of clusters.entries()) {
    covered[cluster] = parent >= 0 && (covered[parent] || stable[parent]);
    if (covered[cluster] || !stable[cluster]) continue;
    let chosen = cluster;
    if (1 / clusters[cluster].birth < epsilon) {
      while (chosen > 0 && 1 / clusters[chosen].birth <= epsilon && (allowRoot || clusters[chosen].parent > 0)) {
        chosen = clusters[chosen].parent;
      }
    }
    selected[chosen] = true;
  }
  return selected;
}

function pad(points: PointRows): PaddedPoints {
  const listed = Array.isArray(points) ? (points as ArrayLike<number>[]) : undefined;
  const { data: values, shape } = (points ?? {}) as { data?: ArrayLike<number>; shape?: number[] };
  if (!listed && (shape?.length !== 2 || values?.length !== shape[0] * shape[1])) {
    throw new ConfigError(
      "hdbscan: expected a list of rows, or { data, shape: [rows, columns] }; " +
        `got the shape ${JSON.stringify(shape)} with ${values?.length ?? "no"} values.`,
    );
  }
  const [rows, columns] = listed ? [listed.length, listed[0]?.length ?? 0] : (shape as number[]);
  const stride = 4 * Math.ceil(columns / 4);
  const data = new Float64Array(rows * stride);
  for (let row = 0; row < rows; row++) {
    if (columns === 0 || (listed && listed[row]?.length !== columns)) {
      throw new ConfigError(`hdbscan: every row needs the same number of columns, at least 1; row ${row} does not.`);
    }
    for (let column = 0; column < columns; column++) {
      const value = listed ? listed[row][column] : values?.[row * columns + column];
      if (typeof value !== "number" || !(Math.abs(value) < 1e150)) {
        throw new ConfigError(
          `hdbscan: points[${row}][${column}] should be a finite number below 1e150; got ${value}. Leave such points out.`,
        );
      }
      data[row * stride + column] = value;
    }
  }
  return { data, shape: [rows, stride] };
}
