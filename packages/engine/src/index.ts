import "./patches/fused-lstm-layer.js";
import "./patches/normalization-layers.js";

export { type Precision, withPrecision } from "./backend-extensions.js";
export type { EngineInfo, EngineName, EngineOptions } from "./engine-options.js";
export {
  findLibrary,
  type InstallOptions,
  type InstallProgress,
  installLibrary,
  type Library,
} from "./library/index.js";
export { stopGradient } from "./ops/stop-gradient.js";
export { random, setSeed } from "./random/seed.js";
export * as tf from "./tf.js";
export { useEngine } from "./use-engine.js";
