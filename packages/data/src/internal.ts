export { recycleBatch } from "./batch-buffers.js";
export { checkSameNames } from "./check-same-names.js";
export { collateSource, dataSource, isNamedSource } from "./schemas.js";
