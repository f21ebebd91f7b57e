import { ConfigError, LOSSES, stopGradient, tf, z } from "treadle";

/**
 * The Lovász-softmax loss (Berman, Triki and Blaschko, 2018) of `logits` [..., classes], a smooth stand-in for 1 - IoU,
 * averaged over the classes that occur in `labels`. It is 0 when every label is `ignoreIndex` (-1).
 */
export function lovaszLoss(
  logits: tf.Tensor,
  labels: tf.Tensor,
  { ignoreIndex = -1 }: { ignoreIndex?: number } = {},
): tf.Tensor {
  const classes = logits.shape.at(-1) ?? 0;
  const points = labels.size;
  if (logits.size !== points * classes) {
    throw new ConfigError(
      `lovaszLoss: expected a label for each row of logits [${logits.shape}]; got [${labels.shape}].`,
    );
  }
  return tf.tidy(() => {
    const row = tf.reshape(tf.cast(labels, "int32"), [1, points]);
    const classIds = tf.reshape(tf.range(0, classes, 1, "int32"), [classes, 1]);
    const counted = tf.cast(tf.notEqual(row, tf.scalar(ignoreIndex, "int32")), "float32");
    const truth = tf.mul(tf.cast(tf.equal(row, classIds), "float32"), counted);
    const probabilities = tf.transpose(tf.softmax(tf.reshape(logits, [points, classes])));
    const errors = tf.mul(tf.abs(tf.sub(truth, probabilities)), counted);

    // Ignored points have no error and sort last, where they change nothing; so the shapes do not depend on the labels.
    const { indices } = tf.topk(tf.add(stopGradient(errors), tf.sub(counted, 1)), points);
    const order = tf.reshape(tf.add(indices, tf.mul(classIds, tf.scalar(points, "int32"))), [-1]);
    const sort = (values: tf.Tensor): tf.Tensor =>
      tf.reshape(tf.gather(tf.reshape(values, [-1]), order), [classes, points]);
    const total = tf.sum(truth, 1, true);
    const found = tf.cumsum(sort(truth), 1);
    const jaccard = tf.sub(1, tf.div(tf.sub(total, found), tf.add(total, tf.sub(tf.range(1, points + 1), found))));
    const steps = tf.sub(
      jaccard,
      tf.slice(
        tf.pad(jaccard, [
          [0, 0],
          [1, 0],
        ]),
        [0, 0],
        [classes, points],
      ),
    );
    const present = tf.minimum(total, 1);
    return tf.div(tf.sum(tf.mul(sort(errors), tf.mul(steps, present))), tf.maximum(tf.sum(present), 1));
  });
}

const lovaszOptions = z.strictObject({ ignoreIndex: z.int().default(-1) });

declare module "treadle" {
  interface LossTypes {
    LovaszLoss: z.input<typeof lovaszOptions>;
  }
}

LOSSES.register("LovaszLoss", lovaszOptions, (options) => (logits, labels) => lovaszLoss(logits, labels, options));
