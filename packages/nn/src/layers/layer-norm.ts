import { tf } from "@treadle/engine";
import { layerNorm } from "@treadle/engine/internal";
import { check, checkCount, checkInput, checkNonNegative, checkOptions } from "../checks.js";
import { Module } from "../module.js";

/** Options of {@link LayerNorm}. */
export interface LayerNormOptions {
  /** Default 1e-5. */
  eps?: number;
  /** Learn a scale and a shift. Default true. */
  elementwiseAffine?: boolean;
  /** False leaves the shift out. Default true. */
  bias?: boolean;
}

/** Layer normalisation (Ba et al., 2016) over the last axis, or over the last axes if given a shape. */
export class LayerNorm extends Module {
  weight: tf.Variable | undefined;
  bias: tf.Variable | undefined;
  readonly eps: number;
  readonly #shape: number[];

  constructor(normalizedShape: number | readonly number[], options: LayerNormOptions = {}) {
    super();
    this.#shape = [normalizedShape].flat().map((size) => checkCount("LayerNorm: normalizedShape", size));
    check(this.#shape.length > 0, "LayerNorm: normalizedShape", "at least one size", normalizedShape);
    checkOptions("LayerNorm", options, ["eps", "elementwiseAffine", "bias"]);
    const { eps = 1e-5, elementwiseAffine = true, bias = true } = options;
    this.eps = checkNonNegative("LayerNorm: eps", eps);
    if (elementwiseAffine) this.weight = this.parameter(tf.ones(this.#shape));
    if (elementwiseAffine && bias) this.bias = this.parameter(tf.zeros(this.#shape));
  }

  override forward(x: tf.Tensor): tf.Tensor {
    const shape = this.#shape;
    checkInput(this, x, ["...", ...shape.slice(0, -1)].join(", "), shape[shape.length - 1]);
    if (shape.length === 1) return layerNorm(x, this.weight, this.bias, this.eps);
    const fits = tf.util.arraysEqual(x.shape.slice(-shape.length), shape);
    check(fits, `${this}`, `an input of shape [..., ${shape.join(", ")}]`, x, "The layout is channels-last.");
    return tf.tidy(() => {
      const size = tf.util.sizeFromShape(shape);
      const [weight, bias] = [this.weight, this.bias].map((variable) => variable && tf.reshape(variable, [size]));
      return tf.reshape(layerNorm(tf.reshape(x, [x.size / size, size]), weight, bias, this.eps), x.shape);
    });
  }

  override toString(): string {
    return `LayerNorm(${this.#shape.join(", ")})`;
  }
}
