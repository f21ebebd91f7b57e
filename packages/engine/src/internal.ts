import "./patches/fused-lstm-layer.js";
import "./patches/normalization-layers.js";

export { copiesArrays, flush, supportsPrecision } from "./backend-extensions.js";
export { cacheFolder } from "./library/cache.js";
export { findLibrary } from "./library/find-library.js";
export { backpropagate } from "./ops/backpropagate.js";
export { batchNormTraining } from "./ops/batch-norm.js";
export { gelu } from "./ops/gelu.js";
export { layerNorm } from "./ops/layer-norm.js";
export { adamUpdate, sumOfSquares } from "./ops/optimizer-updates.js";
export { type BatchNormReducer, withBatchNormReducer } from "./ops/synchronized-batch-norm.js";
export { getSeed, selectRandomStream } from "./random/seed.js";
export { ensureEngine } from "./use-engine.js";
