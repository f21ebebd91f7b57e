export type { Model, ModelRecord, NamedWeight, WeightLayout } from "./model.js";
export { Module } from "./module.js";
export { namedWeights, setTrainable, setTraining } from "./named-weights.js";
export type { LoadStateOptions, UnmatchedPaths } from "./state-dict.js";
export { summarize } from "./summarize.js";
