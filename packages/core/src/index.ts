export { z } from "zod";
export { ConfigError, HookError } from "./errors.js";
export { parseOptions } from "./parse-options.js";
export { type ConfigOf, Registry, type RegistryEntry } from "./registry.js";
