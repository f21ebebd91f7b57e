import { tf } from "@treadle/engine";
import { check, checkNonNegative, checkOptions, showShape } from "./checks.js";

/** How many inputs feed one output of a layer, and how many outputs one input feeds, counted as PyTorch does. */
export interface Fans {
  fanIn: number;
  fanOut: number;
}

/** Makes the first value of a weight. `shape` is the stored one, so take sizes from `fans`. */
export type Initializer = (shape: number[], fans: Fans) => tf.Tensor;

/** The options of every layer that has a weight and a bias. */
export interface InitOptions {
  /** Replaces PyTorch's default for the weight. */
  weightInit?: Initializer;
  /** Replaces PyTorch's default for the bias. */
  biasInit?: Initializer;
}

/** Options of the Kaiming (He) initializers. */
export interface KaimingOptions {
  /** The negative slope of the leaky ReLU that follows. Default 0, a plain ReLU. */
  a?: number;
  /** Keep the variance of the forward pass (`"fanIn"`, the default) or of the backward pass. */
  mode?: keyof Fans;
}

function kaimingStd(options: KaimingOptions): (fans: Fans) => number {
  checkOptions("Kaiming initializer", options, ["a", "mode"]);
  const { a = 0, mode = "fanIn" } = options;
  check(mode === "fanIn" || mode === "fanOut", "Kaiming initializer: mode", '"fanIn" or "fanOut"', mode);
  return (fans) => Math.sqrt(2 / (1 + a * a) / fans[mode]);
}

function xavierStd(gain: number): (fans: Fans) => number {
  checkNonNegative("Xavier initializer: gain", gain);
  return ({ fanIn, fanOut }) => gain * Math.sqrt(2 / (fanIn + fanOut));
}

function normalWith(std: (fans: Fans) => number): Initializer {
  return (shape, fans) => tf.randomNormal(shape, 0, std(fans));
}

function uniformWith(std: (fans: Fans) => number): Initializer {
  return (shape, fans) => tf.randomUniform(shape, -Math.sqrt(3) * std(fans), Math.sqrt(3) * std(fans));
}

/** The formulas of `torch.nn.init`, for a layer's `weightInit` and `biasInit`. `setSeed` governs their draws. */
export const initializers = {
  zeros: (): Initializer => (shape) => tf.zeros(shape),
  constant:
    (value: number): Initializer =>
    (shape) =>
      tf.fill(shape, value, "float32"),
  uniform:
    (low = 0, high = 1): Initializer =>
    (shape) =>
      tf.randomUniform(shape, low, high),
  normal:
    (mean = 0, std = 1): Initializer =>
    (shape) =>
      tf.randomNormal(shape, mean, std),
  /** Variance 2·gain² / (fanIn + fanOut) (Glorot and Bengio, 2010). */
  xavierUniform: (gain = 1): Initializer => uniformWith(xavierStd(gain)),
  xavierNormal: (gain = 1): Initializer => normalWith(xavierStd(gain)),
  /** Variance 2 / ((1 + a²)·fan) (He et al., 2015). */
  kaimingUniform: (options: KaimingOptions = {}): Initializer => uniformWith(kaimingStd(options)),
  kaimingNormal: (options: KaimingOptions = {}): Initializer => normalWith(kaimingStd(options)),
};

/** PyTorch's default for the weights and biases of linear layers and convolutions. */
const withinRootFanIn: Initializer = (shape, { fanIn }) =>
  tf.randomUniform(shape, -1 / Math.sqrt(fanIn), 1 / Math.sqrt(fanIn));

/** Runs a layer's initializer and checks what it made. */
export function initialValue(where: string, shape: number[], fans: Fans, init = withinRootFanIn): tf.Tensor {
  const example = "Use one such as initializers.xavierUniform(), or (shape) => tensor.";
  check(typeof init === "function", where, "an initializer", init, example);
  return tf.tidy(() => {
    const value = init(shape, fans);
    const fits = value instanceof tf.Tensor && tf.util.arraysEqual(value.shape, shape);
    check(fits, where, `an initializer that returns a tensor of shape ${showShape(shape)}`, value, example);
    // The layer takes the result over, and an initializer may return a tensor that its caller still uses.
    return tf.clone(value);
  });
}
