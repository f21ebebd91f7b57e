import type { FusedBatchNormAttrs } from "@tensorflow/tfjs-core";
import { add, float, mul, sub, unary } from "../graph/build.js";
import type { Inputs, KernelTable } from "./kernel.js";

export const normalizationKernels: KernelTable = {
  FusedBatchNorm: ({ x, mean, variance, scale, offset }: Inputs, { varianceEpsilon }: FusedBatchNormAttrs) => {
    const inverse = unary("Rsqrt", add(float(variance), varianceEpsilon ?? 0.001));
    const y = mul(sub(float(x), float(mean)), scale ? mul(inverse, float(scale)) : inverse);
    return offset ? add(y, float(offset)) : y;
  },
};
