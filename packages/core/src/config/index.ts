export { type LoadConfigOptions, loadConfig } from "./load-config.js";
export type { ConfigOverlay } from "./overlay.js";
