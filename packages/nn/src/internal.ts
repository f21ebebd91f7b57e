export { rememberModes, weightsAtEveryPath } from "./named-weights.js";
export { fromTorchLayout } from "./state-dict.js";
