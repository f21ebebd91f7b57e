import "./metrics.js";

export { type ChamferOptions, type ChamferScores, chamferDistance } from "./chamfer-distance.js";
export { type Cloud, normalizeCloud } from "./cloud.js";
export { type DepthErrors, type DepthMaps, type DepthOptions, depthErrors } from "./depth-errors.js";
export { type EvaluationParts, formatEvaluation } from "./format-evaluation.js";
export { gradientPenalty } from "./gradient-penalty.js";
export { type MaskedMap, type MaskedResizeOptions, resizeCoordinates, resizeDepth } from "./masked-resize.js";
export type { MetricFields } from "./metrics.js";
