export type { ProcessGroup } from "./group.js";
export { processGroup } from "./process-group.js";
