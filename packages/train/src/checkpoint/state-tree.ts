import { ConfigError } from "@treadle/core";
import { describeValue, isPlainObject } from "@treadle/core/internal";
import { tf } from "@treadle/engine";
import { addToSum } from "./checksum.js";
import { MalformedHeader } from "./safetensors-header.js";
import { ARRAY_TYPES, chunksOf, TENSOR_TYPES } from "./tensor-bytes.js";

export const MAX_STATE_DEPTH = 64;

/** A tensor or a typed array of the state, under the name that it has in the file. */
export interface Leaf {
  readonly name: string;
  readonly dtype: string;
  readonly shape: number[];
  readonly value: tf.Tensor | ArrayBufferView;
}

/**
 * Splits a state into JSON and the tensors beside it. What JSON cannot say becomes `{ $: kind, value }`. A leaf is
 * named by its path with dots, so the model's weights are `model.<path>`. No tensor is read.
 */
export function splitState(state: unknown): { tree: unknown; leaves: Leaf[] } {
  const leaves = new Map<string, Leaf>();

  function addLeaf(kind: string, path: string[], leaf: Omit<Leaf, "name">): unknown {
    let name = path.join(".");
    for (let copy = 2; leaves.has(name); copy++) name = `${path.join(".")}#${copy}`;
    leaves.set(name, { name, ...leaf });
    return { $: kind, value: name };
  }

  function encode(value: unknown, path: string[]): unknown {
    const inner = (each: unknown, key: string | number): unknown => encode(each, [...path, String(key)]);
    if (path.length > MAX_STATE_DEPTH) {
      throw unsavable(path.slice(0, 6), `a cycle, or more than ${MAX_STATE_DEPTH} levels of nesting`);
    }
    if (value === null || typeof value === "string" || typeof value === "boolean") return value;
    if (value === undefined) return { $: "undefined" };
    if (Object.is(value, -0)) return { $: "number", value: "-0" };
    if (typeof value === "number") return Number.isFinite(value) ? value : { $: "number", value: String(value) };
    if (typeof value === "bigint") return { $: "bigint", value: String(value) };
    if (Array.isArray(value)) return Array.from(value, inner);
    if (isPlainObject(value)) {
      const record = Object.fromEntries(Object.entries(value).map(([key, each]) => [key, inner(each, key)]));
      return Object.hasOwn(value, "$") ? { $: "record", value: record } : record;
    }
    if (value instanceof Map) return { $: "map", value: Array.from(value, inner) };
    if (value instanceof Set) return { $: "set", value: Array.from(value, inner) };
    if (value instanceof Date) return { $: "date", value: inner(value.getTime(), "time") };
    if (value instanceof tf.Tensor) {
      const dtype = TENSOR_TYPES[value.dtype];
      if (value.isDisposed) throw unsavable(path, "a disposed tensor");
      if (!dtype) throw unsavable(path, `a tensor of type ${value.dtype}`);
      return addLeaf("tensor", path, { dtype, shape: value.shape, value });
    }
    for (const [dtype, Type] of Object.entries(ARRAY_TYPES)) {
      if (value instanceof Type) return addLeaf("array", path, { dtype, shape: [value.length], value });
    }
    throw unsavable(path, describeValue(value));
  }

  return { tree: encode(state, []), leaves: [...leaves.values()] };
}

/** Gives a test of whether a later state is this one. Tensors are told apart by their storage, so none is read. */
export function markState(state: unknown): (later: unknown) => boolean {
  const marks = (of: unknown): unknown[] => {
    const { tree, leaves } = splitState(of);
    const mark = ({ value }: Leaf): unknown =>
      value instanceof tf.Tensor ? value.dataId : chunksOf(value).reduce(addToSum, 0);
    return [JSON.stringify(tree), ...leaves.map(mark)];
  };
  const before = marks(state);
  return (later) => marks(later).every((mark, index) => mark === before[index]);
}

function unsavable(path: string[], got: string): ConfigError {
  return new ConfigError(
    `The state at ${path.join(".")} cannot be saved: expected JSON values, typed arrays, tensors, or arrays, ` +
      `records, Maps and Sets of them; got ${got}. Convert it in stateDict() and back in loadStateDict().`,
  );
}

/** The reverse of `splitState`. `leafOf` gives the tensor or the typed array that has a name. */
export function joinState(tree: unknown, leafOf: (name: string, kind: "tensor" | "array") => unknown): unknown {
  const decodeRecord = (record: object): unknown =>
    Object.fromEntries(Object.entries(record).map(([key, each]) => [key, decode(each)]));

  function decode(node: unknown): unknown {
    if (Array.isArray(node)) return node.map(decode);
    if (!isPlainObject(node)) return node;
    if (!Object.hasOwn(node, "$")) return decodeRecord(node);
    const { $: kind, value } = node;
    if (kind === "undefined") return undefined;
    if (kind === "date") return new Date(Number(decode(value)));
    if (kind === "record" && isPlainObject(value)) return decodeRecord(value);
    if (typeof value === "string") {
      if (kind === "number") return Number(value);
      if (kind === "bigint" && /^-?\d+$/.test(value)) return BigInt(value);
      if (kind === "tensor" || kind === "array") return leafOf(value, kind);
    } else if (Array.isArray(value)) {
      if (kind === "set") return new Set(value.map(decode));
      if (kind === "map" && value.every(Array.isArray)) return new Map(value.map(decode) as [unknown, unknown][]);
    }
    throw new MalformedHeader(`its state holds a value of the unknown kind ${describeValue(kind)}`);
  }

  return decode(tree);
}
