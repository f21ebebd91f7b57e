import { tf } from "@treadle/engine";
import { checkCount, checkInput, checkOptions } from "../checks.js";
import { type InitOptions, initialValue } from "../initializers.js";
import { Module } from "../module.js";

/** Options of {@link Linear}. */
export interface LinearOptions extends InitOptions {
  /** Default true. */
  bias?: boolean;
}

/** `x · weight + bias` over the last axis, as one two-dimensional product. */
export function linear(x: tf.Tensor, weight: tf.Tensor, bias?: tf.Tensor): tf.Tensor {
  const [inputs, outputs] = weight.shape as number[];
  const product = tf.matMul(x.rank === 2 ? x : tf.reshape(x, [x.size / inputs, inputs]), weight);
  const y = bias ? tf.add(product, bias) : product;
  return x.rank === 2 ? y : tf.reshape(y, [...x.shape.slice(0, -1), outputs]);
}

/** A dense layer: [..., inFeatures] to [..., outFeatures]. */
export class Linear extends Module {
  /** [inFeatures, outFeatures]. */
  weight: tf.Variable;
  bias: tf.Variable | undefined;

  constructor(
    readonly inFeatures: number,
    readonly outFeatures: number,
    options: LinearOptions = {},
  ) {
    super();
    checkCount("Linear: inFeatures", inFeatures);
    checkCount("Linear: outFeatures", outFeatures);
    checkOptions("Linear", options, ["bias", "weightInit", "biasInit"]);
    const { bias = true, weightInit, biasInit } = options;
    const fans = { fanIn: inFeatures, fanOut: outFeatures };
    const weight = initialValue("Linear: weightInit", [inFeatures, outFeatures], fans, weightInit);
    this.weight = this.parameter(weight, "linear");
    if (bias) this.bias = this.parameter(initialValue("Linear: biasInit", [outFeatures], fans, biasInit));
  }

  override forward(x: tf.Tensor): tf.Tensor {
    checkInput(this, x, "...", this.inFeatures);
    return tf.tidy(() => linear(x, this.weight, this.bias));
  }

  override toString(): string {
    return `Linear(${this.inFeatures}, ${this.outFeatures})`;
  }
}
