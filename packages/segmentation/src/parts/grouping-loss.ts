import { type ComputedLoss, stopGradient, tf, withPrecision } from "treadle";

/**
 * SAMPart3D's contrastive loss over the pairs i <= j of each view whose `maskIds` [views, pixels] are not -1.
 * `embeddings` and `wider` are [views, pixels, channels], at each pixel's own scale and at a larger one. Pairs of one
 * mask are pulled together in both, and other pairs pushed 1 apart in the first. `weight` is the number of pairs.
 */
export function groupingLoss(embeddings: tf.Tensor, maskIds: tf.Tensor, wider?: tf.Tensor): ComputedLoss {
  return tf.tidy(() => {
    const pixels = maskIds.shape[1] as number;
    const order = tf.range(0, pixels);
    const ids = tf.expandDims(tf.cast(maskIds, "float32"), 2);
    const valid = tf.minimum(tf.add(ids, 1), 1);
    const ordered = tf.cast(tf.less(tf.expandDims(order, 1), order), "float32");
    const counted = tf.mul(tf.matMul(valid, valid, false, true), ordered);
    const same = tf.mul(tf.cast(tf.equal(ids, tf.reshape(ids, [-1, 1, pixels])), "float32"), counted);
    const different = tf.sub(counted, same);

    const own = distances(embeddings);
    const pull = tf.sum(tf.mul(same, own));
    const hierarchy = wider ? tf.sum(tf.mul(same, distances(wider))) : tf.scalar(0);
    const push = tf.sum(tf.mul(different, tf.relu(tf.sub(1, own))));
    const [alike, unlike] = [tf.sum(same), tf.sum(different)];
    const weight = tf.addN([alike, unlike, tf.sum(valid)]);
    const mean = (sum: tf.Tensor, count: tf.Tensor): tf.Tensor => tf.div(sum, tf.maximum(count, 1));
    return {
      loss: mean(tf.addN([pull, hierarchy, push]), weight),
      weight,
      metrics: { pull: mean(pull, alike), hierarchy: mean(hierarchy, alike), push: mean(push, unlike) },
    };
  });
}

function distances(x: tf.Tensor): tf.Tensor {
  const squares = tf.sum(tf.square(x), 2, true);
  const ones = tf.onesLike(stopGradient(squares));
  // |a|² + |b|² - 2ab as one product, since every pass over the table of pairs costs more than the product does. The
  // terms nearly cancel, which half precision cannot bear.
  const [left, right] = [tf.concat([x, squares, ones], 2), tf.concat([tf.mul(x, -2), ones, squares], 2)];
  const squared = withPrecision("float32", () => tf.matMul(left, right, false, true));
  // A pixel drawn twice is at distance 0 from itself, where the root has no gradient.
  return tf.sqrt(tf.add(tf.relu(squared), 1e-12));
}
