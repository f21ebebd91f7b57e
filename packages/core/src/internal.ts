export { describeValue, didYouMean, isPlainObject, messageOf } from "./errors.js";
export { isConfig } from "./registry.js";
