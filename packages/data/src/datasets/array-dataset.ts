import { ConfigError } from "@treadle/core";
import { describeValue } from "@treadle/core/internal";
import type { FixedDataset, Sample } from "../dataset.js";
import { readNpy, type StoredArray } from "../readers/npy.js";

/** One field of every sample: a list, `{ data, shape }` whose first axis counts the samples, or a `.npy` file's path. */
export type Column = ArrayLike<unknown> | { data: StoredArray["data"]; shape: readonly number[] } | string | URL;

/** Samples from whole arrays, one for each field: `{ x: { data, shape: [n, 784] }, y: labels }`. Nothing is copied. */
export function arrayDataset(columns: Readonly<Record<string, Column>>): FixedDataset {
  const fields = Object.entries(columns).map(([name, column]) => ({ name, ...rowsOf(column, name) }));
  if (fields.length === 0) throw new ConfigError("Expected at least one field, such as { x, y }.");
  const [first] = fields;
  const odd = fields.find(({ length }) => length !== first.length);
  if (odd) {
    throw new ConfigError(
      `The field "${first.name}" has ${first.length} samples, but "${odd.name}" has ${odd.length}. ` +
        "Give a flat array of several numbers for each sample as { data, shape: [samples, ...] }.",
    );
  }
  return {
    length: first.length,
    get(index) {
      const sample: Sample = {};
      for (const { name, at } of fields) sample[name] = at(index);
      return sample;
    },
  };
}

function rowsOf(given: Column, name: string): { length: number; at(index: number): unknown } {
  const column = typeof given === "string" || given instanceof URL ? readNpy(given) : given;
  if (Array.isArray(column) || ArrayBuffer.isView(column)) {
    const list = column as ArrayLike<unknown>;
    return { length: list.length, at: (index) => list[index] };
  }
  const { data, shape: whole } = (column ?? {}) as StoredArray;
  if (!ArrayBuffer.isView(data) || !Array.isArray(whole) || whole.length === 0) {
    throw new ConfigError(
      `The field "${name}": expected a list, { data, shape } with a typed array, or the path of a .npy file; ` +
        `got ${describeValue(column)}.`,
    );
  }
  const [length, ...shape] = whole;
  const size = shape.reduce((product, each) => product * each, 1);
  if (length * size !== data.length) {
    throw new ConfigError(`The field "${name}": the shape [${whole}] does not fit its ${data.length} values.`);
  }
  return { length, at: (index) => ({ data: data.subarray(index * size, (index + 1) * size), shape }) };
}
