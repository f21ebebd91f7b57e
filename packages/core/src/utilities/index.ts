export { measureTime } from "./measure-time.js";
export { checkSocketOpen, findFreePort, isPortInUse } from "./ports.js";
export { type SuppressOptions, suppress } from "./suppress.js";
