import { ConfigError, tf } from "treadle";
import { cornersOf, type Features, inverseLength, readDescriptors, readMaps, STRIDE } from "../model/features.js";
import { averagePrecision } from "./average-precision.js";
import { squaredDistance } from "./draw.js";
import type { Neighborhoods } from "./neighborhoods.js";

/** The maps of image 0 and of image 1. */
export type FeaturePair = readonly [Omit<Features, "scores">, Omit<Features, "scores">];

/** Ranks the queries of one draw, in any number of feature pairs. Make and use it inside one `tf.tidy`. */
export interface Ranker {
  /** For each slot, the average precision of its true match, and the confidence there. */
  rank(features: FeaturePair): { precision: tf.Tensor; confidence: tf.Tensor };
  /** The mean of a value for each slot over the queries that count; 0 if none does. */
  mean(values: tf.Tensor): tf.Tensor;
}

export function createRanker(sample: Neighborhoods, mapShape: readonly number[], bins?: number): Ranker {
  const { slots, count, queries, matches, distractors, positiveOffsets, negativeOffsets, height, width } = sample;
  const total = queries.length / 2;
  if (total !== mapShape[0] * slots) {
    throw new ConfigError(
      `The neighbourhoods were drawn for ${total / slots} pairs, but the features have ${mapShape[0]}.`,
    );
  }
  const filled = Float32Array.from({ length: total }, (_, at) => Number(at % slots < count));
  const counted = filled.map((value, at) => {
    const [row, column] = [matches[2 * at], matches[2 * at + 1]];
    return row >= 0 && row < height && column >= 0 && column < width ? value : 0;
  });
  const shares = tf.tensor1d(counted).div(
    Math.max(
      1,
      counted.reduce((sum, value) => sum + value),
    ),
  );
  const similaritiesAround = neighborReader(around(sample, [...positiveOffsets, ...negativeOffsets]), mapShape, total);
  const positivePositions = around(sample, positiveOffsets);
  const apart = distractors && distractorsApart(sample, distractors);
  const mask = distractors && tf.concat([tf.ones([negativeOffsets.length]), tf.tensor1d(filled)]);

  return {
    mean: (values) => values.mul(shares).sum(),
    rank([features0, features1]) {
      const descriptors = readDescriptors(features0.descriptors, queries);
      const near = similaritiesAround(descriptors, features1.descriptors);
      const positives = near.slice([0, 0], [-1, positiveOffsets.length]);
      let negatives = near.slice([0, positiveOffsets.length]);
      if (distractors && apart) {
        const others = readDescriptors(features1.descriptors, distractors).reshape([total, -1]);
        const far = tf.matMul(descriptors.reshape([total, -1]), others, false, true).mul(apart);
        negatives = tf.concat([negatives, far], 1);
      }
      const best = positives.argMax(1).add(tf.range(0, positives.size, positiveOffsets.length, "int32"));
      const atBest = (values: tf.Tensor): tf.Tensor => tf.gather(values.reshape([-1]), best);
      const confidence0 = readMaps(features0.confidence, queries, STRIDE).reshape([total]);
      const confidence1 = atBest(readMaps(features1.confidence, positivePositions, STRIDE));
      return {
        precision: averagePrecision(atBest(positives), negatives, { bins, mask }),
        confidence: confidence0.add(confidence1).div(2),
      };
    },
  };
}

/** Each match plus each offset, clamped to the image. */
function around({ matches, height, width }: Neighborhoods, offsets: readonly [number, number][]): Float64Array {
  const positions = new Float64Array(matches.length * offsets.length);
  for (let match = 0, at = 0; match < matches.length; match += 2) {
    for (const offset of offsets) {
      positions[at++] = Math.min(Math.max(matches[match] + offset[0], 0), height - 1);
      positions[at++] = Math.min(Math.max(matches[match + 1] + offset[1], 0), width - 1);
    }
  }
  return positions;
}

/** [queries, distractors]: 0 where a distractor of the query's own pair lies near its match, else 1. */
function distractorsApart({ matches, slots, negativeRadius }: Neighborhoods, distractors: Float64Array): tf.Tensor {
  const total = matches.length / 2;
  const apart = new Float32Array(total * total).fill(1);
  for (let query = 0; query < total; query++) {
    const first = query - (query % slots);
    for (let other = first; other < first + slots; other++) {
      if (squaredDistance(matches, query, distractors, other) < negativeRadius ** 2) apart[query * total + other] = 0;
    }
  }
  return tf.tensor(apart, [total, total]);
}

/**
 * A function that gives each query's similarities to the unit descriptors at its own share of `positions`, without
 * reading those. A bilinear read is Σ wᵢdᵢ over four cells, so its product with a query is Σ wᵢ(q·dᵢ), and its squared
 * length is Σ wᵢwⱼ(dᵢ·dⱼ). That gathers 20 numbers for a position, where the read would gather 4 times `dim`.
 */
function neighborReader(
  positions: Float64Array,
  mapShape: readonly number[],
  total: number,
): (queries: tf.Tensor, maps: tf.Tensor) => tf.Tensor {
  const [pairs, height, width, dim] = mapShape;
  const area = height * width;
  const { cells, weights } = cornersOf(positions, mapShape, STRIDE);
  const count = cells.length / 4;
  const firstCells = new Int32Array(count);
  const entries = new Int32Array(4 * count);
  const weightProducts = new Float32Array(16 * count);
  for (let point = 0; point < count; point++) {
    const query = Math.floor(point / (count / total));
    const shift = (query - Math.floor(query / (total / pairs))) * area;
    firstCells[point] = cells[4 * point];
    for (let i = 4 * point; i < 4 * point + 4; i++) {
      entries[i] = cells[i] + shift;
      for (let j = 0; j < 4; j++) weightProducts[4 * i + j] = weights[i] * weights[4 * point + j];
    }
  }
  const grid = new Int32Array(2 * pairs * area).map((_, at) =>
    at % 2 ? (at >> 1) % width : Math.floor(((at >> 1) % area) / width),
  );
  const quadCells = tf.tensor1d(cornersOf(grid, mapShape, 1).cells, "int32");
  const [productAt, gramAt] = [entries, firstCells].map((indices) => tf.tensor1d(indices, "int32"));
  const [linear, quadratic] = [tf.tensor(weights, [count, 4]), tf.tensor(weightProducts, [count, 16])];

  return (queries, maps) => {
    const products = tf.matMul(queries, maps.reshape([pairs, area, dim]), false, true);
    const dots = tf
      .gather(products.reshape([-1]), productAt)
      .reshape([count, 4])
      .mul(linear)
      .sum(1);
    const quads = tf.gather(maps.reshape([-1, dim]), quadCells).reshape([-1, 4, dim]);
    const grams = tf.matMul(quads, quads, false, true).reshape([-1, 16]);
    const squared = tf.gather(grams, gramAt).mul(quadratic).sum(1);
    return dots.mul(inverseLength(squared)).reshape([total, -1]);
  };
}
