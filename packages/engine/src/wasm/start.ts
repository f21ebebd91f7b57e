import type { EngineInfo, EngineOptions } from "../engine-options.js";
import * as tf from "../tf.js";

/** Makes the WASM backend the current one. */
export async function startWasm(_options: EngineOptions): Promise<EngineInfo> {
  const { version_wasm: version } = await import("@tensorflow/tfjs-backend-wasm");
  await tf.setBackend("wasm");
  return { name: "wasm", device: "cpu", version };
}
