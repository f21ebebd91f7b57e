import { ConfigError, parseOptions, stopGradient, tf } from "treadle";
import {
  bestPixels,
  type SelectionOptions,
  selectionOptions,
  TRAINING_SELECTION,
} from "../inference/select-keypoints.js";

const scoreLossOptions = selectionOptions(TRAINING_SELECTION);

/**
 * Holds noisy score maps to the clean ones: equal around the clean keypoints, and no more than 0.1 higher elsewhere.
 * Both are [batch, height, width, 1]. `loss` is the mean over the batch, and `mask` marks the pixels around keypoints.
 * The keypoints' defaults are those of training: `count` 512, `threshold` -1, `edgeThreshold` 10.
 */
export function noiseScoreLoss(
  clean: tf.Tensor,
  noisy: tf.Tensor,
  options: SelectionOptions = {},
): { loss: tf.Tensor; mask: tf.Tensor } {
  const selection = parseOptions(scoreLossOptions, options, "noiseScoreLoss");
  if (String(clean.shape) !== String(noisy.shape)) {
    throw new ConfigError(`noiseScoreLoss: expected maps of one shape; got [${clean.shape}] and [${noisy.shape}].`);
  }
  return tf.tidy(() => {
    const [batch] = clean.shape;
    const { indices, kept } = bestPixels(stopGradient(clean), selection);
    const pixels = indices.add(tf.range(0, clean.size, clean.size / batch, "int32").expandDims(1));
    const marks = tf.scatterND(pixels.reshape([-1, 1]), kept.toFloat().reshape([-1]), [clean.size]);
    const mask = tf.maxPool(marks.reshape(clean.shape) as tf.Tensor4D, 3, 1, "same");
    const meanOver = (values: tf.Tensor, region: tf.Tensor): tf.Tensor =>
      values
        .mul(region)
        .sum([1, 2, 3])
        .div(region.sum([1, 2, 3]).maximum(1));
    const rise = noisy.sub(clean);
    return {
      loss: meanOver(rise.abs(), mask)
        .add(meanOver(tf.relu(rise.sub(0.1)), tf.sub(1, mask)))
        .mean(),
      mask,
    };
  });
}
