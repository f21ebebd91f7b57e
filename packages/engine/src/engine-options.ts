export type EngineName = "native" | "wasm" | "tfjs-node";

export interface EngineOptions {
  /** By default a GPU where the engine finds one. Asking for one that is not there is an error. */
  device?: "cpu" | "gpu";
  /** Take GPU memory as it is needed, not all at the start. Default true. */
  gpuMemoryGrowth?: boolean;
  /** Threads for one op. Default: `TREADLE_THREADS`, or every core. */
  threads?: number;
  /** How many ops may run side by side on the native engine. */
  parallelOps?: number;
  /** Run each op at once on the native engine, so that a failure's stack leads to it. Default: `TREADLE_OP_BY_OP`. */
  opByOp?: boolean;
}

/** The engine in use. */
export interface EngineInfo {
  name: EngineName;
  device: "cpu" | "gpu";
  /** Of libtensorflow, or of tfjs on `wasm`. */
  version: string;
}
