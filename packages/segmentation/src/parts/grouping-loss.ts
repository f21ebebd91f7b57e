import { type ComputedLoss, tf } from "treadle";

/**
 * SAMPart3D's contrastive loss over the pairs i <= j of each view whose `maskIds` [views, pixels] are not -1.
 * `embeddings` and `wider` are [views, pixels, channels], at each pixel's own scale and at a larger one. Pairs of one
 * mask are pulled together in both, and other pairs pushed 1 apart in the first. `weight` is the number of pairs.
 */
export function groupingLoss(embeddings: tf.Tensor, maskIds: tf.Tensor, wider?: tf.Tensor): ComputedLoss {
  return tf.tidy(() => {
    const pixels = maskIds.shape[1] as number;
    const [rows, columns] = [tf.expandDims(maskIds, 2), tf.expandDims(maskIds, 1)];
    const order = tf.range(0, pixels, 1, "int32");
    const valid = tf.logicalAnd(tf.greaterEqual(rows, 0), tf.greaterEqual(columns, 0));
    const counted = tf.logicalAnd(valid, tf.less(tf.expandDims(order, 1), order));
    const same = tf.cast(tf.logicalAnd(counted, tf.equal(rows, columns)), "float32");
    const different = tf.sub(tf.cast(counted, "float32"), same);

    const own = distances(embeddings);
    const pull = tf.sum(tf.mul(same, own));
    const hierarchy = wider ? tf.sum(tf.mul(same, distances(wider))) : tf.scalar(0);
    const push = tf.sum(tf.mul(different, tf.relu(tf.sub(1, own))));
    const [alike, unlike] = [tf.sum(same), tf.sum(different)];
    const weight = tf.addN([alike, unlike, tf.sum(tf.cast(tf.greaterEqual(maskIds, 0), "float32"))]);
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
  const products = tf.matMul(x, x, false, true);
  const squared = tf.sub(tf.add(squares, tf.transpose(squares, [0, 2, 1])), tf.mul(products, 2));
  // A pixel drawn twice is at distance 0 from itself, where the root has no gradient.
  return tf.sqrt(tf.maximum(squared, 1e-12));
}
