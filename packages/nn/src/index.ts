export { gelu } from "@treadle/engine/internal";
export { type Initializer, initializers } from "./initializers.js";
export { BatchNorm, type BatchNormOptions } from "./layers/batch-norm.js";
export type { Size2d } from "./layers/conv-geometry.js";
export { ConvTranspose2d, type ConvTranspose2dOptions } from "./layers/conv-transpose2d.js";
export { Conv2d, type Conv2dOptions } from "./layers/conv2d.js";
export { Dropout } from "./layers/dropout.js";
export { Embedding, type EmbeddingOptions } from "./layers/embedding.js";
export { GroupNorm, type GroupNormOptions, InstanceNorm } from "./layers/group-norm.js";
export { LayerNorm, type LayerNormOptions } from "./layers/layer-norm.js";
export { Linear, type LinearOptions } from "./layers/linear.js";
export { MultiHeadAttention, type MultiHeadAttentionOptions } from "./layers/multi-head-attention.js";
export { Sequential } from "./layers/sequential.js";
export { type TransformerInputs, TransformerLayer, type TransformerLayerOptions } from "./layers/transformer-layer.js";
export { type CrossEntropyOptions, crossEntropy, type NllLossOptions, nllLoss } from "./losses/classification.js";
export {
  type BinaryCrossEntropyOptions,
  binaryCrossEntropyWithLogits,
  huberLoss,
  type KlDivLossOptions,
  klDivLoss,
  l1Loss,
  mseLoss,
  smoothL1Loss,
} from "./losses/elementwise.js";
export type { LossOptions, WeightedLoss } from "./losses/reduce.js";
export type { Model, NamedWeight } from "./model.js";
export { Module } from "./module.js";
export { namedWeights, setTrainable, setTraining } from "./named-weights.js";
export { summarize } from "./summarize.js";
export {
  childState,
  describeGradient,
  detachTensors,
  layerDims,
  mapTensors,
  minMaxScale,
  minMaxSlices,
} from "./tensor-utilities.js";
