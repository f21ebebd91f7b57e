import "./checkpoint-hook.js";

export { CheckpointError, type CheckpointProblem } from "./checkpoint-error.js";
export type { BestScore, CheckpointSummary, SaveReason } from "./checkpoint-file.js";
export type { BestOptions, CheckpointOptions } from "./checkpoint-options.js";
export type { CheckpointChoice } from "./choose-checkpoint.js";
export { exportLayersModel, importLayersModel } from "./layers-model-files.js";
export { type LoadReport, type LoadWeightsOptions, loadWeights } from "./load-weights.js";
export type { ShapeMismatch } from "./match-weights.js";
export {
  type CheckpointInfo,
  inspectCheckpoint,
  type LoadedCheckpoint,
  type ReadCheckpointOptions,
  readCheckpoint,
} from "./read-checkpoint.js";
export { type SaveWeightsOptions, saveWeights } from "./save-weights.js";
export type { PathPattern, WeightSource, WeightSourceOptions } from "./weight-source.js";
