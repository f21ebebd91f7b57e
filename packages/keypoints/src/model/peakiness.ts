import { Module, stopGradient, tf } from "treadle";

/** How much a feature map stands out, in its neighbourhood and among its channels (ASLFeat; Luo et al., 2020). */
export class Peakiness extends Module {
  /** A moving average of the input's maximum, which the input is divided by. */
  readonly movingMax = this.buffer(tf.scalar(1));

  constructor(readonly dilation: number) {
    super();
  }

  /** [batch, height, width, channels] to [batch, height, width, 1]. */
  override forward(x: tf.Tensor): tf.Tensor {
    if (this.training && !this.frozen) {
      this.movingMax.assign(this.movingMax.mul(0.99).add(stopGradient(x).max().mul(0.01)));
    }
    const y = x.div(stopGradient(this.movingMax));
    const local = tf.softplus(y.sub(this.#localMean(y)));
    const amongChannels = tf.softplus(y.sub(y.mean(-1, true)));
    return local.mul(amongChannels).max(-1, true);
  }

  #localMean(y: tf.Tensor): tf.Tensor {
    const d = this.dilation;
    const padded = tf.mirrorPad(
      y,
      [
        [0, 0],
        [d, d],
        [d, d],
        [0, 0],
      ],
      "reflect",
    ) as tf.Tensor4D;
    return tf.depthwiseConv2d(
      padded,
      tf.fill([3, 3, y.shape[3] as number, 1], 1 / 9) as tf.Tensor4D,
      1,
      "valid",
      "NHWC",
      d,
    );
  }
}
