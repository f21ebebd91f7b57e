// Picks, among TensorFlow's ways to compute the same thing, the one that is right and fast.
import { binary, cast, compare, float, reshape, scalar, select, unary } from "../graph/build.js";
import { type Op, op, sameShape, sizeOf } from "../graph/term.js";
import type { Readers, Replacement } from "./rewrite.js";
import type { Target } from "./target.js";

/** Below this many elements, the choice makes no difference worth another order of rounding. */
const LARGE = 16_384;

/**
 * TensorFlow's own gradients multiply by a mask, which turns an infinite gradient into NaN where the right one is 0,
 * as after `sqrt(relu(x))`. On a CPU they are also eight times slower than these.
 */
export function maskGradients({ type, inputs: [dy, y] }: Op): Replacement {
  if (type === "ReluGrad") return binary("MulNoNan", dy, unary("Sign", y));
  if (type !== "Relu6Grad") return undefined;
  return select(binary("LogicalAnd", compare("Greater", y, 0), compare("Less", y, 6)), dy, scalar(0));
}

/**
 * Where a CPU has no instructions for a 16-bit type, TensorFlow also adds up in that type, and a long sum stalls.
 * Multiplying the rounded inputs in float32 and rounding the result once is what such instructions do.
 */
export function widenProducts({ type, inputs, outputs: [output], attrs }: Op, { halves, oneDnn }: Target): Replacement {
  const { dtype } = output;
  if ((dtype !== "float16" && dtype !== "bfloat16") || !/MatMul|Conv/.test(type)) return undefined;
  // oneDNN leaves explicit paddings to TensorFlow's own kernels.
  if (halves.includes(dtype) && !(oneDnn && attrs.padding === "EXPLICIT")) return undefined;
  const operands = inputs.map((input) => (input.dtype === dtype ? float(input) : input));
  return cast(op(type, operands, { shape: output.shape, dtype: "float32" }, attrs), dtype);
}

/** oneDNN adds a bias while a convolution's result is still in registers. Its fused ReLU would swallow NaNs. */
export function convolutionWithBias({ type, inputs, outputs: [output] }: Op, readers: Readers): Replacement {
  if (type !== "AddV2" || output.dtype !== "float32" || sizeOf(output.shape) < LARGE) return undefined;
  const [product, bias] = inputs;
  const { attrs } = product.op;
  if (product.op.type !== "Conv2D" || readers(product).length > 1 || !sameShape(product.shape, output.shape)) return;
  const channels = product.shape[3];
  if (bias.shape.at(-1) !== channels || sizeOf(bias.shape) !== channels || attrs.padding === "EXPLICIT") return;
  const operands = [...product.op.inputs, [reshape(bias, [channels])], []];
  return op("_MklNativeFusedConv2D", operands, output, {
    ...attrs,
    fused_ops: { strings: ["BiasAdd"] },
    num_args: 1,
    _kernel: "MklNameChangeOp",
  });
}
