import { parseOptions, tf, z } from "treadle";
import type { Neighborhoods } from "./neighborhoods.js";
import { createRanker, type FeaturePair } from "./rank-queries.js";

/** Options of {@link reliabilityLoss}. */
export interface ReliabilityLossOptions {
  /** The average precision above which confidence pays. Default 0.3. */
  base?: number;
  /** Leave confidence out: the loss is 1 - AP. Default false. */
  plain?: boolean;
  /** Bins of the average precision. Default 20. */
  bins?: number;
}

export const reliabilityShape = {
  base: z.number().min(0).max(1).default(0.3),
  plain: z.boolean().default(false),
  bins: z.int().min(2).max(1000).default(20),
};
const reliabilityOptions = z.strictObject(reliabilityShape);

/** The mean over the queries of 1 - AP·c - (1 - c)·base, where c is the confidence; 0 with no queries. */
export function reliabilityLoss(
  features: FeaturePair,
  neighborhoods: Neighborhoods,
  options: ReliabilityLossOptions = {},
): tf.Tensor {
  const { base, plain, bins } = parseOptions(reliabilityOptions, options, "reliabilityLoss");
  return tf.tidy(() => {
    const { rank, mean } = createRanker(neighborhoods, features[1].descriptors.shape, bins);
    const { precision, confidence } = rank(features);
    return mean(plain ? tf.sub(1, precision) : wager(precision, confidence, base));
  });
}

/**
 * Stage 3's two losses on the confidence in noisy images. `reliable` raises it where the clean descriptors rank well;
 * `robust` lowers it where noise makes them rank worse.
 */
export function noiseReliabilityLosses(
  clean: FeaturePair,
  noisy: FeaturePair,
  neighborhoods: Neighborhoods,
  { bins }: Pick<ReliabilityLossOptions, "bins"> = {},
): { reliable: tf.Tensor; robust: tf.Tensor } {
  return tf.tidy(() => {
    const { rank, mean } = createRanker(neighborhoods, clean[1].descriptors.shape, bins);
    const { precision } = rank(clean);
    const { precision: noisyPrecision, confidence } = rank(noisy);
    const lost = precision.sub(noisyPrecision).clipByValue(0, 1);
    return {
      reliable: mean(wager(precision, confidence, 0.25)),
      robust: mean(wager(lost, tf.sub(1, confidence), 0.2)),
    };
  });
}

/** One minus the return of putting `stake` on `outcome`, and the rest on a sure `base`. */
function wager(outcome: tf.Tensor, stake: tf.Tensor, base: number): tf.Tensor {
  return tf.sub(1 - base, outcome.sub(base).mul(stake));
}
