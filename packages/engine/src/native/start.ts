import type { EngineInfo, EngineOptions } from "../engine-options.js";
import type { Library } from "../library/find-library.js";

/** Loads `library` and makes the native backend the current one. */
export async function startNative(library: Library, _options: EngineOptions): Promise<EngineInfo> {
  throw new Error(`The native engine cannot load ${library.path} yet. Use the wasm engine.`);
}
