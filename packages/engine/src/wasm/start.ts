import type { EngineInfo, EngineOptions } from "../engine-options.js";
import * as tf from "../tf.js";

const BORROWED = [
  "Conv2DBackpropFilter",
  "DepthwiseConv2dNativeBackpropFilter",
  "DepthwiseConv2dNativeBackpropInput",
  "UnsortedSegmentSum",
  "Einsum",
  "MaxPoolGrad",
  "AvgPoolGrad",
  "ClipByValue",
];

function borrow(kernelName: string): void {
  const { kernelFunc } = tf.getKernel(kernelName, "cpu");
  const cpu = tf.findBackend("cpu");
  if (tf.getKernel(kernelName, "wasm")) tf.unregisterKernel(kernelName, "wasm");
  tf.registerKernel({
    kernelName,
    backendName: "wasm",
    kernelFunc({ inputs, attrs }) {
      const backend = tf.backend();
      const copies: tf.NamedTensorInfoMap = Array.isArray(inputs) ? ([] as never) : {};
      for (const [key, input] of Object.entries(inputs)) {
        const { dataId, shape, dtype } = input as tf.TensorInfo;
        copies[key] = { dataId: cpu.write(backend.readSync(dataId), shape, dtype), shape, dtype };
      }
      const { dataId, shape, dtype } = kernelFunc({ inputs: copies, attrs, backend: cpu }) as tf.TensorInfo;
      const result = { dataId: backend.write(cpu.readSync(dataId), shape, dtype), shape, dtype };
      for (const copy of Object.values(copies)) cpu.disposeData(copy?.dataId as object);
      cpu.disposeData(dataId);
      return result;
    },
  });
}

/** Makes the WASM backend the current one. */
export async function startWasm(_options: EngineOptions): Promise<EngineInfo> {
  const { version_wasm: version } = await import("@tensorflow/tfjs-backend-wasm");
  await tf.setBackend("wasm");
  BORROWED.forEach(borrow);
  return { name: "wasm", device: "cpu", version };
}
