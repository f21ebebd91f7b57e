import type { Block, Workspace } from "../workspace.js";

/** The attributes of the tfjs kernels implemented here. Each kernel gets only its own. */
export interface Attributes {
  activation?: "linear" | "relu" | "relu6" | "elu" | "sigmoid" | "prelu" | "leakyrelu";
  alpha: number;
  axis: number;
  batchDims: number;
  begin: number[];
  beginMask: number;
  blockShape: number[];
  clipValueMax: number;
  clipValueMin: number;
  constantValue: number;
  crops: number[][];
  dataFormat?: "NHWC" | "NCHW";
  dilations?: number;
  dim: number;
  dimRoundingMode?: "floor" | "round" | "ceil";
  dtype: string;
  ellipsisMask: number;
  end: number[];
  endMask: number;
  filterShape: number[];
  filterSize: number;
  inputShape: number[];
  keepDims: boolean;
  leakyreluAlpha: number;
  mode: "reflect" | "symmetric";
  newAxisMask: number;
  numOrSizeSplits: number | number[];
  numSegments: number;
  pad: "same" | "valid";
  paddings: number[][];
  perm: number[];
  reductionIndices: number[];
  reps: number[];
  dims: number[];
  shape: number[];
  shrinkAxisMask: number;
  size: number[];
  strides: number[];
  transposeA: boolean;
  transposeB: boolean;
  value: number;
  varianceEpsilon?: number;
}

/**
 * A tfjs kernel on blocks. A list of inputs comes keyed by position. A kernel that gives `undefined` leaves the call
 * to tfjs's JavaScript kernel, which also gets every call with a string, complex or empty input.
 */
export type Kernel = (
  space: Workspace,
  inputs: Record<string, Block>,
  attrs: Attributes,
) => Block | Block[] | undefined;

/** The same kernels, for float32 inputs only. */
export function onFloats(kernels: Record<string, Kernel>): Record<string, Kernel> {
  const restrict =
    (kernel: Kernel): Kernel =>
    (space, inputs, attrs) =>
      Object.values(inputs).every(({ dtype }) => dtype === "float32") ? kernel(space, inputs, attrs) : undefined;
  return Object.fromEntries(Object.entries(kernels).map(([name, kernel]) => [name, restrict(kernel)]));
}
