import { ConfigError, stopGradient, tf } from "treadle";

/** Options of {@link averagePrecision}. */
export interface AveragePrecisionOptions {
  /** Bins on [0, 1]. Default 20. */
  bins?: number;
  /** Broadcasts to the negatives; 0 leaves one out of the list, and 1 keeps it. */
  mask?: tf.Tensor;
}

/**
 * Differentiable average precision by soft binning (He et al., 2018) of lists with one positive: `positives` is
 * [lists] and `negatives` is [lists, length]. It gives [lists].
 */
export function averagePrecision(
  positives: tf.Tensor,
  negatives: tf.Tensor,
  { bins = 20, mask }: AveragePrecisionOptions = {},
): tf.Tensor {
  if (positives.rank !== 1 || negatives.rank !== 2 || negatives.shape[0] !== positives.size) {
    throw new ConfigError(
      `averagePrecision: expected positives [lists] and negatives [lists, length]; got [${positives.shape}] and [${negatives.shape}].`,
    );
  }
  if (!Number.isInteger(bins) || bins < 2)
    throw new ConfigError(`averagePrecision: expected 2 or more bins; got ${bins}.`);
  return tf.tidy(() => {
    // Only the two bins that hold the positive add to the sum, so no [lists, length, bins] tensor is needed.
    const placeOf = (scores: tf.Tensor): tf.Tensor => tf.sub(1, scores.clipByValue(0, 1)).mul(bins - 1);
    const own = placeOf(positives);
    const bin = stopGradient(own)
      .floor()
      .minimum(bins - 2);
    const inNext = own.sub(bin);
    const inBin = tf.sub(1, inNext);
    const others = mask ? placeOf(negatives).add(tf.sub(1, mask).mul(bins + 1)) : placeOf(negatives);
    // An entry's memberships of the bins up to k sum to clip(k + 1 - place, 0, 1).
    const upTo = (k: tf.Tensor): tf.Tensor => k.add(1).expandDims(1).sub(others).clipByValue(0, 1).sum(1);
    const precision = inBin.div(upTo(bin).add(inBin).add(1e-16));
    return inBin.mul(precision).add(inNext.div(upTo(bin.add(1)).add(1)));
  });
}
