import * as tf from "../tf.js";
import type { WasmBackend } from "../wasm/backend.js";
import { WRONG_WHEN } from "./wrong-kernels.js";

/**
 * Lends the stock backend the wasm engine's kernels: those it lacks, and for the calls that its own refuse or get
 * wrong. Borrowed kernels run on the CPU, on copies.
 */
export function completeKernels(backendName: string, spare: WasmBackend): void {
  const standard = new Set(tf.getKernelsForBackend("cpu").map(({ kernelName }) => kernelName));
  for (const { kernelName, kernelFunc } of tf.getKernelsForBackend("wasm")) {
    // In place of an optional kernel, plain ops on the backend's own device do better.
    if (!standard.has(kernelName)) continue;
    const borrowed = borrow(kernelFunc, spare);
    const stock = tf.getKernel(kernelName, backendName)?.kernelFunc;
    if (stock) tf.unregisterKernel(kernelName, backendName);
    const isWrong = WRONG_WHEN[kernelName];
    const either: tf.KernelFunc = (call) => {
      if (!stock || isWrong?.(call.inputs as never, call.attrs ?? {})) return borrowed(call);
      try {
        return stock(call);
      } catch (error) {
        // A full GPU is not a gap in the backend, and going on at the CPU's pace would hide it.
        if (/OOM|RESOURCE_EXHAUSTED/.test(String(error))) throw error;
        return borrowed(call);
      }
    };
    tf.registerKernel({ kernelName, backendName, kernelFunc: either });
  }
}

function borrow(kernel: tf.KernelFunc, spare: WasmBackend): tf.KernelFunc {
  return ({ inputs, attrs, backend }) => {
    const home = backend as tf.KernelBackend;
    const transfer = ({ dataId, shape, dtype }: tf.TensorInfo, from: tf.KernelBackend, to: tf.KernelBackend) => ({
      dataId: to.write(from.readSync(dataId), shape, dtype),
      shape,
      dtype,
    });
    const copies: Record<string, tf.TensorInfo> = Array.isArray(inputs) ? ([] as never) : {};
    let results: tf.TensorInfo[] = [];
    try {
      for (const [key, input] of Object.entries(inputs ?? {})) if (input) copies[key] = transfer(input, home, spare);
      const result = kernel({ inputs: copies, attrs, backend: spare });
      results = [result].flat();
      const moved = results.map((info) => transfer(info, spare, home));
      return Array.isArray(result) ? moved : moved[0];
    } finally {
      for (const info of [...Object.values(copies), ...results]) {
        if (info instanceof tf.Tensor) info.dispose();
        else spare.disposeData(info.dataId);
      }
    }
  };
}
