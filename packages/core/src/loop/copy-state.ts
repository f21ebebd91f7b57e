import { isPlainObject } from "../errors.js";

/** Copies the arrays, records and typed arrays of a state, so that whoever gets it may change them. Tensors are shared. */
export function copyState<T>(state: T): T {
  if (Array.isArray(state)) return state.map(copyState) as T;
  if (ArrayBuffer.isView(state) || state instanceof Map || state instanceof Set) return structuredClone(state);
  if (!isPlainObject(state)) return state;
  return Object.fromEntries(Object.entries(state).map(([key, value]) => [key, copyState(value)])) as T;
}
