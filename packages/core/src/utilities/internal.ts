export { decodeText } from "./decode-text.js";
export { importModule } from "./import-module.js";
