import { tf } from "@treadle/engine";
import { check, checkCount, checkInput, checkNonNegative, checkOptions } from "../checks.js";
import { Module } from "../module.js";

/** Options of {@link GroupNorm} and {@link InstanceNorm}. */
export interface GroupNormOptions {
  /** Default 1e-5. */
  eps?: number;
  /** Learn a scale and a shift for each channel. Default true for `GroupNorm`, false for `InstanceNorm`. */
  affine?: boolean;
}

/** Group normalisation (Wu and He, 2018) of [batch, ..., numChannels]: by sample and group of adjacent channels. */
export class GroupNorm extends Module {
  weight: tf.Variable | undefined;
  bias: tf.Variable | undefined;
  readonly eps: number;

  constructor(
    readonly numGroups: number,
    readonly numChannels: number,
    options: GroupNormOptions = {},
  ) {
    super();
    checkCount("GroupNorm: numGroups", numGroups);
    checkCount("GroupNorm: numChannels", numChannels);
    check(numChannels % numGroups === 0, "GroupNorm: numGroups", `a divisor of ${numChannels} channels`, numGroups);
    checkOptions("GroupNorm", options, ["eps", "affine"]);
    const { eps = 1e-5, affine = true } = options;
    this.eps = checkNonNegative(`${new.target.name}: eps`, eps);
    if (affine) {
      this.weight = this.parameter(tf.ones([numChannels]));
      this.bias = this.parameter(tf.zeros([numChannels]));
    }
  }

  override forward(x: tf.Tensor): tf.Tensor {
    const { numGroups, numChannels, weight, bias } = this;
    checkInput(this, x, "batch, ...", numChannels, [2, Infinity]);
    return tf.tidy(() => {
      const positions = tf.util.sizeFromShape(x.shape.slice(1, -1));
      const grouped = tf.reshape(x, [x.shape[0], positions, numGroups, numChannels / numGroups]);
      const centred = tf.sub(grouped, tf.mean(grouped, [1, 3], true));
      const inverse = tf.rsqrt(tf.add(tf.mean(tf.square(centred), [1, 3], true), this.eps));
      // The weight joins the small factor first, which saves a pass over the input.
      const scale = weight ? tf.mul(inverse, tf.reshape(weight, grouped.shape.slice(2))) : inverse;
      const y = tf.reshape(tf.mul(centred, scale), x.shape);
      return bias ? tf.add(y, bias) : y;
    });
  }

  override toString(): string {
    return `GroupNorm(${this.numGroups}, ${this.numChannels})`;
  }
}

/** Instance normalisation (Ulyanov et al., 2016) of [batch, positions..., numFeatures]: by sample and channel. */
export class InstanceNorm extends GroupNorm {
  constructor(numFeatures: number, options: GroupNormOptions = {}) {
    checkCount("InstanceNorm: numFeatures", numFeatures);
    checkOptions("InstanceNorm", options, ["eps", "affine"]);
    super(numFeatures, numFeatures, { ...options, affine: options.affine ?? false });
  }

  override forward(x: tf.Tensor): tf.Tensor {
    checkInput(this, x, "batch, positions...", this.numChannels, [3, Infinity]);
    if (tf.util.sizeFromShape(x.shape.slice(1, -1)) < 2) check(false, `${this}`, "more than one position", x);
    return super.forward(x);
  }

  override toString(): string {
    return `InstanceNorm(${this.numChannels})`;
  }
}
