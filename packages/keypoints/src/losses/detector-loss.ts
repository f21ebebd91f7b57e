import { parseOptions, type Rng, stopGradient, tf, z } from "treadle";
import type { Correspondences } from "../geometry.js";
import { type Features, readDescriptors, readMaps } from "../model/features.js";
import { checkCorrespondences, drawIndices, forkRng, pickPositions, rngSchema, squaredDistance } from "./draw.js";

/** Options of {@link detectorLoss}. */
export interface DetectorLossOptions {
  /** Default "HARD_CONTRASTIVE". */
  type?: "HARD_CONTRASTIVE" | "HARD_TRIPLET" | "CIRCLE";
  /** The most correspondences drawn from a pair; 32 to 8,192. Default 512. */
  correspondences?: number;
  /** Points this near to a true match, in pixels, are not its negatives. 0 turns that off. Default 12. */
  safeRadius?: number;
  /** Weigh each point by the product of its two scores. This is what trains the detector. Default true. */
  weighted?: boolean;
}

/** What {@link detectorLoss} gives. */
export interface DetectorLoss {
  /** The mean over all pairs, an unusable one counting 0. */
  loss: tf.Tensor;
  /** The share of points whose nearest descriptor is the right one, over the usable pairs; 1 if there are none. */
  accuracy: tf.Tensor;
  /** Pairs with at least 32 correspondences. */
  usablePairs: number;
}

const FEWEST = 32;
const CIRCLE = { scale: 512, margin: 0.1 };

export const detectorLossOptions = z.strictObject({
  type: z.enum(["HARD_CONTRASTIVE", "HARD_TRIPLET", "CIRCLE"]).default("HARD_CONTRASTIVE"),
  correspondences: z.int().min(FEWEST).max(8192).default(512),
  safeRadius: z.number().min(0).default(12),
  weighted: z.boolean().default(true),
});
const withRng = detectorLossOptions.extend({ rng: rngSchema.optional() });

/** Each point of one image against the candidates of the other, which run along `axis` of [pairs, slots, slots]. */
interface Direction {
  axis: 1 | 2;
  /** 1 for a candidate that is no negative: the match itself, a point within the safe radius, or an empty slot. */
  masked: tf.Tensor;
  /** 1 for a filled slot, shaped to broadcast over the candidates. */
  filled: tf.Tensor;
}

/**
 * Pulls the descriptors of corresponding points together and pushes the hardest others away. Every pair gets the same
 * number of slots, and the empty ones are masked, so the shapes do not depend on the data.
 */
export function detectorLoss(
  features0: Pick<Features, "descriptors" | "scores">,
  features1: Pick<Features, "descriptors" | "scores">,
  correspondences: readonly Correspondences[],
  options: DetectorLossOptions & { rng?: Rng } = {},
): DetectorLoss {
  const {
    type,
    correspondences: slots,
    safeRadius,
    weighted,
    rng = forkRng(),
  } = parseOptions(withRng, options, "detectorLoss");
  const pairs = features0.descriptors.shape[0];
  checkCorrespondences("detectorLoss", correspondences, pairs);
  const chosen = correspondences.map(({ positions0: { length } }) =>
    length / 2 < FEWEST ? [] : drawIndices(rng, length / 2, slots),
  );
  const counts = chosen.map(({ length }) => length);
  const usablePairs = counts.filter(Boolean).length;
  const points0 = pickPositions(
    correspondences.map((each) => each.positions0),
    chosen,
    slots,
  );
  const points1 = pickPositions(
    correspondences.map((each) => each.positions1),
    chosen,
    slots,
  );

  const [loss, accuracy] = tf.tidy(() => {
    const filled = tf.tensor(counts.map((count) => Array.from({ length: slots }, (_, slot) => Number(slot < count))));
    const directions: Direction[] = [
      { axis: 2, masked: maskOf(points1, counts, slots, safeRadius), filled: filled.expandDims(1) },
      { axis: 1, masked: maskOf(points0, counts, slots, safeRadius), filled: filled.expandDims(2) },
    ];
    const a = readDescriptors(features0.descriptors, points0);
    const b = readDescriptors(features1.descriptors, points1);
    const similarities = tf.matMul(a, b, false, true);
    const positives = a.mul(b).sum(-1);
    const terms =
      type === "CIRCLE"
        ? circleTerms(similarities, positives, directions)
        : hardTerms(similarities, positives, directions, type);

    const scores = (): tf.Tensor => readMaps(features0.scores, points0, 1).mul(readMaps(features1.scores, points1, 1));
    const weights = weighted ? scores().squeeze([2]).mul(filled) : filled;
    const totals = weighted ? weights.sum(1).add(1e-6) : weights.sum(1).maximum(1);
    const mean = tf.addN(terms).mul(weights).sum(1).div(totals).mean().div(2);

    const shares = tf.tensor1d(counts.map((count) => (count ? 1 / (2 * count * usablePairs) : 0)));
    const wrong = countWrong(stopGradient(similarities), directions).mul(filled).sum(1);
    return [mean, tf.sub(1, wrong.mul(shares).sum())];
  });
  return { loss, accuracy, usablePairs };
}

function maskOf(points: Float64Array, counts: readonly number[], slots: number, radius: number): tf.Tensor {
  const mask = new Float32Array(counts.length * slots * slots).fill(1);
  const limit = radius > 0 ? radius * radius : -1;
  for (const [pair, count] of counts.entries()) {
    const first = pair * slots;
    for (let i = 0; i < count; i++) {
      for (let j = 0; j < count; j++) {
        if (i !== j && squaredDistance(points, first + i, points, first + j) > limit) mask[(first + i) * slots + j] = 0;
      }
    }
  }
  return tf.tensor(mask, [counts.length, slots, slots]);
}

function distanceOf(similarity: tf.Tensor): tf.Tensor {
  return tf.sqrt(tf.maximum(tf.sub(2, similarity.mul(2)), 1e-6));
}

function hardTerms(
  similarities: tf.Tensor,
  positives: tf.Tensor,
  directions: readonly Direction[],
  type: "HARD_CONTRASTIVE" | "HARD_TRIPLET",
): tf.Tensor[] {
  const positive = distanceOf(positives);
  // The nearest is the most similar, so the root is taken of one entry a point, not of the matrix. Lowering a
  // similarity by 50 puts it 10 away, past every margin. A distance of 0.008 or less marks a duplicate, not a negative.
  const duplicates = tf.greaterEqual(similarities, 1 - 0.008 ** 2 / 2).toFloat();
  return directions.map(({ axis, masked }) => {
    const hardest = distanceOf(similarities.sub(masked.add(duplicates).mul(50)).max(axis));
    if (type === "HARD_TRIPLET") return tf.relu(positive.sub(hardest).add(1));
    return tf.relu(positive.sub(0.2)).add(tf.relu(tf.sub(1, hardest)));
  });
}

/** Circle loss (Sun et al., 2020). A masked candidate has a logit of 0, as in DarkFeat; an empty slot has none. */
function circleTerms(similarities: tf.Tensor, positives: tf.Tensor, directions: readonly Direction[]): tf.Tensor[] {
  const { scale, margin } = CIRCLE;
  const own = positives.clipByValue(-1, 1);
  const positive = own.sub(1 - margin).mul(stopGradient(tf.sub(1 + margin, own)).mul(-scale));
  const others = similarities.clipByValue(-1, 1);
  const logits = others.sub(margin).mul(tf.relu(stopGradient(others).add(margin)).mul(scale));
  return directions.map(({ axis, masked, filled }) => {
    const negative = logits.mul(tf.sub(1, masked)).add(filled.sub(1).mul(1e4)).logSumExp(axis);
    return tf.softplus(positive.add(negative)).div(scale);
  });
}

/** For each point, in how many of the two directions a negative is strictly nearer than its match. */
function countWrong(similarities: tf.Tensor, directions: readonly Direction[]): tf.Tensor {
  const [pairs, slots] = similarities.shape;
  // From the matrix itself, so that equal descriptors compare as equal.
  const diagonal = tf.gather(similarities.reshape([pairs, -1]), tf.range(0, slots * slots, slots + 1, "int32"), 1);
  const own = distanceOf(diagonal);
  const isWrong = ({ axis, masked }: Direction): tf.Tensor =>
    distanceOf(similarities.sub(masked.mul(50)).max(axis))
      .less(own)
      .toFloat();
  return tf.addN(directions.map(isWrong));
}
