export { loadConfig } from "./load-config.js";
export type { ConfigOverlay } from "./overlay.js";
