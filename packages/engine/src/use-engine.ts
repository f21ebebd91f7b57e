import type { EngineInfo, EngineName, EngineOptions } from "./engine-options.js";
import { findLibrary } from "./library/find-library.js";

let current: EngineInfo | undefined;

/** Chooses what computes. Tensors and models made before this call move to the new engine. */
export async function useEngine(name: EngineName | "auto" = "auto", options: EngineOptions = {}): Promise<EngineInfo> {
  const wanted = name === "auto" ? (process.env.TREADLE_ENGINE ?? name) : name;
  const library = wanted === "wasm" ? undefined : findLibrary();
  current = library
    ? await (await import("./native/start.js")).startNative(library, options)
    : await (await import("./wasm/start.js")).startWasm(options);
  return current;
}

/** The engine already chosen, or else the automatic choice. */
export async function ensureEngine(): Promise<EngineInfo> {
  return current ?? useEngine();
}
