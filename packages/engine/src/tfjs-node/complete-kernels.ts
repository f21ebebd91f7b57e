import * as tf from "../tf.js";
import type { WasmBackend } from "../wasm/backend.js";

export function completeKernels(_backendName: string, _spare: WasmBackend): void {
  tf.getBackend();
}
