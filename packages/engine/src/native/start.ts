import { availableParallelism } from "node:os";
import type { EngineInfo, EngineOptions } from "../engine-options.js";
import type { Library } from "../library/find-library.js";
import * as tf from "../tf.js";
import { NativeBackend } from "./backend.js";
import { registerKernels } from "./kernels/register.js";
import { bindCApi } from "./runtime/c-api.js";
import { Runtime } from "./runtime/runtime.js";

const NAME = "native";

let started: { backend: NativeBackend; info: EngineInfo } | undefined;

async function start(library: Library, options: EngineOptions): Promise<NonNullable<typeof started>> {
  const { default: koffi } = await import("koffi");
  process.env.TF_CPP_MIN_LOG_LEVEL ??= "3";
  process.env.TF_ENABLE_ONEDNN_OPTS ??= "1";
  const api = bindCApi(koffi, koffi.load(library.path));
  const runtime = new Runtime(koffi, api, {
    intraOpThreads: options.threads ?? (Number(process.env.TREADLE_THREADS) || availableParallelism()),
    interOpThreads: options.parallelOps ?? -1,
    hideGpus: options.device === "cpu",
    gpuMemoryGrowth: options.gpuMemoryGrowth ?? true,
    grappler: false,
  });
  const backend = new NativeBackend(runtime, (graph) => graph);
  tf.registerBackend(NAME, () => backend, 0);
  registerKernels(NAME, backend);
  return { backend, info: { name: NAME, device: runtime.device, version: api.TF_Version() } };
}

/** Loads `library` and makes the native backend the current one. */
export async function startNative(library: Library, options: EngineOptions): Promise<EngineInfo> {
  started ??= await start(library, options);
  if (options.device === "gpu" && started.info.device !== "gpu") {
    throw new Error(`A GPU was asked for, but ${library.path} finds none. Install a GPU build, or use device "cpu".`);
  }
  started.backend.flush();
  started.backend.opByOp = options.opByOp ?? !["", "0", "false"].includes(process.env.TREADLE_OP_BY_OP ?? "");
  await tf.setBackend(NAME);
  return started.info;
}
