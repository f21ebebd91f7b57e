import type { TypedArray } from "@tensorflow/tfjs-core";
import type Koffi from "koffi";
import type { BorrowedBytes } from "../../backend-extensions.js";
import {
  type Attributes,
  type DType,
  type Graph,
  type Op,
  opsOf,
  type Spec,
  sizeOf,
  type Term,
} from "../graph/term.js";
import type { CApi, Endpoint, Pointer } from "./c-api.js";
import { encodeAttribute, encodeConfig, type SessionConfig, TYPE_CODES } from "./protos.js";

/** A `TFE_TensorHandle`. Whoever is given one releases it. */
export type Handle = Pointer;

/** An error that TensorFlow reported. */
export class TensorFlowError extends Error {
  override name = "TensorFlowError";
}

function hostArray({ shape, dtype }: Spec): TypedArray {
  const size = sizeOf(shape);
  if (dtype === "int32") return new Int32Array(size);
  if (dtype === "bool") return new Uint8Array(size);
  return new Float32Array(dtype === "complex64" ? 2 * size : size);
}

/** One eager context of libtensorflow: moves tensors in and out, and defines and calls functions. */
export class Runtime {
  readonly device: "cpu" | "gpu";
  readonly #api: CApi;
  readonly #koffi: typeof Koffi;
  readonly #status: Pointer;
  readonly #context: Pointer;
  readonly #deviceName: string;
  readonly #count = new Int32Array(1);
  readonly #copy: (to: unknown, from: unknown, bytes: number) => void;
  #functions = 0;

  constructor(koffi: typeof Koffi, api: CApi, config: SessionConfig) {
    this.#api = api;
    this.#koffi = koffi;
    const libc = koffi.load(process.platform === "win32" ? "msvcrt.dll" : null);
    this.#copy = libc.func("void memcpy(void *, const void *, size_t)");
    this.#status = api.TF_NewStatus();
    const options = api.TFE_NewContextOptions();
    const proto = encodeConfig(config);
    this.#checked(api.TFE_ContextOptionsSetConfig(options, proto, proto.length, this.#status));
    this.#context = this.#checked(api.TFE_NewContext(options, this.#status));
    api.TFE_DeleteContextOptions(options);

    const list = this.#checked(api.TFE_ContextListDevices(this.#context, this.#status));
    const names = Array.from({ length: api.TF_DeviceListCount(list) }, (_, index) =>
      api.TF_DeviceListName(list, index, this.#status),
    );
    api.TF_DeleteDeviceList(list);
    const gpu = names.find((name) => name.includes("device:GPU:"));
    this.device = gpu ? "gpu" : "cpu";
    this.#deviceName = gpu ?? names[0];
  }

  /** Whether this build of the library has any kernel for an op. */
  hasKernel(type: string): boolean {
    const buffer = this.#checked(this.#api.TF_GetRegisteredKernelsForOp(type, this.#status));
    const length = this.#koffi.decode(buffer, this.#koffi.sizeof("void *"), "size_t");
    this.#api.TF_DeleteBuffer(buffer);
    return length > 0;
  }

  upload(values: TypedArray, { shape, dtype }: Spec): Handle {
    const api = this.#api;
    const tensor = api.TF_AllocateTensor(TYPE_CODES[dtype], shape, shape.length, values.byteLength);
    if (values.byteLength > 0) this.#copy(api.TF_TensorData(tensor), values, values.byteLength);
    const handle = api.TFE_NewTensorHandle(tensor, this.#status);
    api.TF_DeleteTensor(tensor);
    this.#checked(handle);
    if (this.device === "cpu") return handle;
    const moved = api.TFE_TensorHandleCopyToDevice(handle, this.#context, this.#deviceName, this.#status);
    this.release(handle);
    return this.#checked(moved);
  }

  download(handle: Handle, spec: Spec): TypedArray {
    const values = hostArray(spec);
    const tensor = this.#checked(this.#api.TFE_TensorHandleResolve(handle, this.#status));
    if (values.byteLength > 0) this.#copy(values, this.#api.TF_TensorData(tensor), values.byteLength);
    this.#api.TF_DeleteTensor(tensor);
    return values;
  }

  /** The host memory of a tensor. While it is borrowed, an update in place works on a copy. */
  borrow(handle: Handle, byteLength: number): BorrowedBytes {
    const tensor = this.#checked(this.#api.TFE_TensorHandleResolve(handle, this.#status));
    let released = false;
    return {
      bytes: new Uint8Array(this.#koffi.view(this.#api.TF_TensorData(tensor), byteLength)),
      release: () => {
        if (!released) this.#api.TF_DeleteTensor(tensor);
        released = true;
      },
    };
  }

  release(handle: Handle): void {
    this.#api.TFE_DeleteTensorHandle(handle);
  }

  /** Adds `body` to the context as a function, and gives its name. */
  define(body: Graph, attrs: Attributes = {}): string {
    const api = this.#api;
    const name = `treadle_${this.#functions++}`;
    const graph = api.TF_NewGraph();
    try {
      const made = new Map<Op, Pointer>();
      const endpoint = (term: Term): Endpoint => ({ oper: made.get(term.op) as Pointer, index: term.index });
      for (const op of [...body.parameters.map((term) => term.op), ...opsOf(body)]) {
        if (!made.has(op)) made.set(op, this.#addOperation(graph, `n${made.size}`, op, endpoint));
      }
      const [inputs, outputs] = [body.parameters.map(endpoint), body.results.map(endpoint)];
      const effects = new BigUint64Array((body.effects ?? []).map((op) => made.get(op) as Pointer));
      const definition = this.#checked(
        api.TF_GraphToFunctionWithControlOutputs(
          ...[graph, name, 0, -1, null, inputs.length, inputs, outputs.length, outputs, null],
          ...[effects.length, effects, null, null, null, this.#status],
        ),
      );
      this.#setAttributes(api.TF_FunctionSetAttrValueProto, definition, attrs);
      api.TFE_ContextAddFunction(this.#context, definition, this.#status);
      api.TF_DeleteFunction(definition);
      return this.#checked(name);
    } finally {
      api.TF_DeleteGraph(graph);
    }
  }

  /** Frees a function and the kernels made for it. */
  remove(name: string): void {
    this.#checked(this.#api.TFE_ContextRemoveFunction(this.#context, name, this.#status));
  }

  /** Runs a function, or a single op, and waits for it. */
  call(name: string, inputs: BigUint64Array, outputCount: number, attrs?: Attributes): BigUint64Array {
    const api = this.#api;
    const call = this.#checked(api.TFE_NewOp(this.#context, name, this.#status));
    try {
      if (this.device === "gpu") this.#checked(api.TFE_OpSetDevice(call, this.#deviceName, this.#status));
      if (attrs) this.#setAttributes(api.TFE_OpSetAttrValueProto, call, attrs);
      if (inputs.length > 0) this.#checked(api.TFE_OpAddInputList(call, inputs, inputs.length, this.#status));
      const outputs = new BigUint64Array(outputCount);
      this.#count[0] = outputCount;
      api.TFE_Execute(call, outputs, this.#count, this.#status);
      return this.#checked(outputs);
    } finally {
      api.TFE_DeleteOp(call);
    }
  }

  /** A new resource variable with no value yet. It is freed with its handle. */
  newVariable(dtype: DType): Handle {
    const anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    const attrs = { dtype: { type: dtype }, shape: { shape: [] }, shared_name: anonymous };
    return this.call("VarHandleOp", new BigUint64Array(0), 1, attrs)[0];
  }

  #addOperation(graph: Pointer, name: string, op: Op, endpoint: (term: Term) => Endpoint): Pointer {
    const api = this.#api;
    const description = api.TF_NewOperation(graph, op.type, name);
    for (const operand of op.operands) {
      if ("op" in operand) api.TF_AddInput(description, endpoint(operand));
      else api.TF_AddInputList(description, operand.map(endpoint), operand.length);
    }
    this.#setAttributes(api.TF_SetAttrValueProto, description, op.attrs);
    return this.#checked(api.TF_FinishOperation(description, this.#status));
  }

  #setAttributes(set: CApi["TF_SetAttrValueProto"], target: Pointer, attrs: Attributes): void {
    for (const [name, value] of Object.entries(attrs)) {
      const proto = encodeAttribute(value);
      this.#checked(set(target, name, proto, proto.length, this.#status));
    }
  }

  /** Passes on the result of the call just made, unless that call failed. */
  #checked<T>(result: T): T {
    if (this.#api.TF_GetCode(this.#status) === 0) return result;
    const message = this.#api.TF_Message(this.#status);
    // Not every function clears the status when it succeeds.
    this.#api.TF_SetStatus(this.#status, 0, "");
    throw new TensorFlowError(message);
  }
}
