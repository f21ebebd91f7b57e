export { z } from "zod";
export * from "./config/index.js";
export { ConfigError, HookError } from "./errors.js";
export { createLogger, type Logger, type LoggerOptions, type LogLevel } from "./logging/logger.js";
export { HOOKS, type Hook, type HookConfig, type HookTypes, type State } from "./loop/hook.js";
export { type Every, Pace } from "./loop/pace.js";
export type { SpanObserver } from "./loop/spans.js";
export { TrainerBase, type TrainerBaseOptions } from "./loop/trainer-base.js";
export * from "./meters/index.js";
export { parseOptions } from "./parse-options.js";
export { type ConfigOf, Registry, type RegistryEntry } from "./registry.js";
export * from "./schedules/index.js";
export { EventStorage, type ScalarOptions } from "./storage/event-storage.js";
export { History } from "./storage/history.js";
export {
  type LogEmbedding,
  type LogImage,
  type LogRecord,
  WRITERS,
  type Writer,
  type WriterConfig,
  type WriterContext,
  type WriterTypes,
} from "./storage/writer.js";
export * from "./utilities/index.js";
export * from "./writers/index.js";
