import { tf } from "treadle";
import { withinLength } from "../models/branch.js";

/** The spread of the guide around a character's centre, in characters. */
const SPREAD = 0.4;

/**
 * How far attention `[batch, positions, height, width]` lies from where the characters would be if they were evenly
 * spaced from left to right: a cross-entropy over columns, summed over characters and divided by the positions within
 * `targetLength`. After the guided attention of Tachibana et al. (2018).
 */
export function attentionGuideLoss(attention: tf.Tensor, targetLength: tf.Tensor): tf.Tensor {
  const [, positions, , width] = attention.shape as number[];
  const lengths = tf.cast(targetLength, "float32");
  const characters = tf.sub(lengths, 1);
  const columns = tf.mul(tf.reshape(characters, [-1, 1, 1]), tf.div(tf.range(0.5, width), width));
  const distance = tf.sub(columns, tf.reshape(tf.range(0.5, positions), [positions, 1]));
  const wanted = tf.softmax(tf.mul(tf.square(distance), -0.5 / SPREAD ** 2));
  const each = tf.sum(tf.mul(wanted, tf.log(tf.add(tf.sum(attention, 2), 1e-6))), -1);
  return tf.neg(tf.div(tf.sum(tf.mul(each, tf.cast(withinLength(characters, positions), "float32"))), tf.sum(lengths)));
}
