export { measureTime } from "./measure-time.js";
export { checkSocketOpen, findFreePort, isPortInUse } from "./ports.js";
export { suppress } from "./suppress.js";
