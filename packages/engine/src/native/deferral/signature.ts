import type { DataType, TensorInfo } from "@tensorflow/tfjs-core";
import type { Precision } from "../../backend-extensions.js";
import { filled } from "../graph/build.js";
import { isEmpty, parameter, type Shape, type Term } from "../graph/term.js";
import type { Kernel } from "../kernels/kernel.js";
import { SequenceCache, SequenceKey } from "./sequence-cache.js";

export interface TensorSpec {
  readonly shape: Shape;
  readonly dtype: DataType;
}

/** A kernel with given attributes on inputs of given shapes and types: all that decides which ops compute it. */
export interface Signature {
  /** Never reused, so it can stand for the signature in a function's key. */
  readonly id: number;
  readonly name: string;
  readonly inputs: readonly (TensorSpec & { name: string })[];
  /** Absent when TensorFlow cannot compute this case. */
  readonly outputs: readonly TensorSpec[] | undefined;
  /** Whether tfjs expects an array of outputs. */
  readonly list: boolean;
  lower(inputs: readonly Term[]): readonly Term[];
}

export interface KernelCall {
  name: string;
  kernel: Kernel;
  /** Those that are present. */
  inputNames: readonly string[];
  inputs: readonly Pick<TensorInfo, "shape" | "dtype">[];
  attrs: unknown;
  precision: Precision;
}

const CAPACITY = 100_000;

/** Finds each call's signature, so that checks and shape arithmetic run once rather than on every step. */
export class Signatures {
  readonly #cache = new SequenceCache<Signature>(CAPACITY);
  readonly #key = new SequenceKey();
  #made = 0;

  of(call: KernelCall): Signature {
    const key = this.#key;
    key.clear();
    key.pushWord(call.name);
    key.pushWord(call.precision);
    key.push(call.inputs.length);
    for (let index = 0; index < call.inputs.length; index++) {
      key.pushWord(call.inputNames[index]);
      key.pushWord(call.inputs[index].dtype);
      key.pushList(call.inputs[index].shape);
    }
    key.pushData(call.attrs);
    return this.#cache.get(key) ?? this.#cache.add(key, this.#make(call));
  }

  #make({ name, kernel, inputNames, precision, ...call }: KernelCall): Signature {
    // The caller may change its arrays later.
    const attrs = structuredClone(call.attrs ?? {}) as never;
    const inputs = call.inputs.map(({ shape, dtype }, index) => ({
      name: inputNames[index],
      shape: [...shape],
      dtype,
    }));
    const lower = (terms: readonly Term[]): ReturnType<Kernel["lower"]> =>
      kernel.lower(Object.fromEntries(terms.map((term, index) => [inputs[index].name, term])), attrs, precision);
    const trial = inputs.some(({ dtype }) => dtype === "string") ? undefined : lower(inputs.map(parameter));
    return {
      id: this.#made++,
      name,
      inputs,
      outputs: trial && [trial].flat().map(({ shape, dtype }) => ({ shape, dtype: dtype as DataType })),
      list: Array.isArray(trial),
      // Many of TensorFlow's kernels refuse to make an empty tensor, and there is nothing to compute.
      lower: (terms) =>
        [lower(terms) as Term | Term[]]
          .flat()
          .map((term) => (isEmpty(term) ? filled(term.shape, 0, term.dtype) : term)),
    };
  }
}

/** Such as `GatherV2(x: float32[3,2], indices: int32[4])`. */
export function describe({ name, inputs }: Signature): string {
  return `${name}(${inputs.map((input) => `${input.name}: ${input.dtype}[${input.shape}]`).join(", ")})`;
}
