export { describeValue, didYouMean, isPlainObject, messageOf } from "./errors.js";
export { drawsOn, resolveLogLevel } from "./logging/logger.js";
export { PHASES, type Phase } from "./loop/hook.js";
export { baseOptions } from "./loop/trainer-base.js";
export { isConfig } from "./registry.js";
export * from "./utilities/internal.js";
