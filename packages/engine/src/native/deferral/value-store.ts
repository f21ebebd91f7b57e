import type { BackendValues, DataType, TypedArray } from "@tensorflow/tfjs-core";
import type { BorrowedBytes } from "../../backend-extensions.js";
import { multiOp, op, parameter, type Shape, sizeOf } from "../graph/term.js";
import type { Handle } from "../runtime/libtensorflow.js";
import type { Callable, Runtime } from "../runtime/runtime.js";
import { SequenceCache, SequenceKey } from "./sequence-cache.js";
import { Value } from "./value.js";

/** Host values of up to this many elements are mostly constants that every step writes again. */
const SMALL = 12;
const SMALL_CAPACITY = 8192;

/** `values` in the array type that TensorFlow expects for `dtype`. */
function asStored(values: ArrayLike<number>, dtype: DataType): TypedArray {
  if (dtype === "int32") return values instanceof Int32Array ? values : new Int32Array(values);
  if (dtype === "bool") return Uint8Array.from(values, (value) => (value ? 1 : 0));
  return values instanceof Float32Array ? values : new Float32Array(values);
}

/** Keeps computed values: text and small ones that were made on the host stay there, the others in TensorFlow. */
export class ValueStore {
  readonly #runtime: Runtime;
  readonly #evicted: Handle[] = [];
  readonly #small = new SequenceCache<Handle>(SMALL_CAPACITY, (handle) => this.#evicted.push(handle));
  readonly #key = new SequenceKey();
  readonly #readVariable: Callable;
  readonly #assignVariable: Callable;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    const spec = { shape: [], dtype: "float32" } as const;
    const attrs = { dtype: { type: spec.dtype } };
    const [variable, value] = [parameter({ shape: [], dtype: "resource" }), parameter(spec)];
    const shape = parameter({ shape: [], dtype: "int32" });
    this.#readVariable = runtime.define({
      parameters: [variable],
      results: [op("ReadVariableOp", [variable], spec, attrs)],
    });
    this.#assignVariable = runtime.define({
      parameters: [variable, shape, value],
      results: [],
      effects: [multiOp("AssignVariableOp", [variable, op("Reshape", [value, shape], spec)], [], attrs)],
    });
  }

  /** Copies `values`: the caller may fill its array again before the calls that read this value have run. */
  fromHost(values: BackendValues | readonly number[], shape: Shape, dtype: DataType): Value {
    const value = new Value(shape, dtype);
    if (dtype === "string") {
      value.host = values as BackendValues;
      return value;
    }
    const stored = asStored(values as ArrayLike<number>, dtype);
    if (stored.length !== sizeOf(shape) * (dtype === "complex64" ? 2 : 1)) {
      throw new Error(`A tensor of shape [${shape}] cannot hold ${stored.length} values.`);
    }
    if (stored.length > SMALL) value.handle = this.#runtime.upload(stored, value);
    else value.host = stored === values ? stored.slice() : stored;
    return value;
  }

  /** The handles of computed values. They stay the store's, and are good until it next frees a value. */
  handles(values: readonly Value[]): BigUint64Array {
    const handles = new BigUint64Array(values.length);
    for (let index = 0; index < values.length; index++) {
      handles[index] = values[index].handle ?? this.#smallHandle(values[index]);
    }
    return handles;
  }

  read(value: Value): BackendValues {
    if (value.host) return value.host.slice() as BackendValues;
    return this.#withTensor(value, (handle) => this.#runtime.library.download(handle, value));
  }

  /** The memory of a value with four bytes to an element, unless it is on the host anyway. */
  borrow(value: Value): BorrowedBytes | undefined {
    const bytes = 4 * sizeOf(value.shape);
    if (value.host || bytes === 0 || (value.dtype !== "float32" && value.dtype !== "int32")) return undefined;
    return this.#withTensor(value, (handle) => this.#runtime.library.borrow(handle, bytes));
  }

  /** A mutable float32 value equal to `value`. TensorFlow copies the memory if it is still shared at the first change. */
  mutableCopy(value: Value, shape: Shape): Value {
    const copy = new Value(shape, "float32");
    copy.handle = this.#runtime.newVariable("float32");
    copy.mutable = true;
    const sizes = this.fromHost(shape, [shape.length], "int32");
    this.#withTensor(value, (source) => {
      this.#runtime.call(this.#assignVariable, BigUint64Array.of(...this.handles([copy, sizes]), source), 0);
    });
    return copy;
  }

  free(value: Value): void {
    while (this.#evicted.length > 0) this.#runtime.library.release(this.#evicted.pop() as Handle);
    if (value.handle !== undefined) this.#runtime.library.release(value.handle);
    value.handle = undefined;
    value.host = undefined;
  }

  #withTensor<T>(value: Value, use: (handle: Handle) => T): T {
    if (!value.mutable) return use(this.handles([value])[0]);
    const [handle] = this.#runtime.call(this.#readVariable, this.handles([value]), 1);
    try {
      return use(handle);
    } finally {
      this.#runtime.library.release(handle);
    }
  }

  #smallHandle(value: Value): Handle {
    const host = value.host as TypedArray;
    const key = this.#key;
    key.clear();
    key.pushWord(value.dtype);
    key.pushList(value.shape);
    // By their bits, so that -0 is not 0 and NaN is itself.
    for (let index = 0; index < host.length; index++)
      key.push(value.dtype === "int32" ? host[index] : bitsOf(host[index]));
    return this.#small.get(key) ?? this.#small.add(key, this.#runtime.upload(host, value));
  }
}

const asFloat = new Float32Array(1);
const asBits = new Int32Array(asFloat.buffer);

function bitsOf(value: number): number {
  asFloat[0] = value;
  return asBits[0];
}
