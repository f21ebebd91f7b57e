import { tf } from "@treadle/engine";

/** x·Φ(x), the exact Gaussian error linear unit (Hendrycks and Gimpel, 2016). */
export function gelu(x: tf.Tensor): tf.Tensor {
  return tf.tidy(() => tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1)));
}
