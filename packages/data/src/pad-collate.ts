import { z } from "@treadle/core";
import { defaultCollate } from "./collate.js";
import type { Collate, HostArray, Sample } from "./dataset.js";

export const padOptions = z.strictObject({
  /** The fields to pad. */
  fields: z.array(z.string()).min(1).readonly(),
  value: z.number().default(0),
  /** Lengths are rounded up to a multiple of this, so that an engine meets few different shapes. */
  multipleOf: z.int().positive().default(1),
});

/** Pads the first axis of `fields` to the batch's longest, and adds each one's true lengths as `<field>Length`. */
export function padCollate({ fields, value, multipleOf }: z.output<typeof padOptions>): Collate {
  return (samples) => {
    const padded = samples.map((sample) => ({ ...sample }));
    for (const field of fields) {
      const arrays = samples.map((sample) => arrayIn(sample, field));
      const longest = arrays.reduce((most, { shape }) => Math.max(most, shape[0]), 0);
      const length = Math.ceil(longest / multipleOf) * multipleOf;
      for (const [at, { data, shape }] of arrays.entries()) {
        const longer = [length, ...shape.slice(1)];
        const values = new (data.constructor as Float32ArrayConstructor)(
          longer.reduce((product, each) => product * each),
        );
        values.fill(value, data.length).set(data);
        padded[at][field] = { data: values, shape: longer };
        padded[at][`${field}Length`] = { data: Int32Array.of(shape[0]), shape: [] };
      }
    }
    return defaultCollate(padded);
  };
}

function arrayIn(sample: Sample, field: string): HostArray {
  const value = sample[field] as HostArray | Float32Array | undefined;
  if (ArrayBuffer.isView(value)) return { data: value, shape: [value.length] };
  if (ArrayBuffer.isView(value?.data) && value.shape?.length > 0) return value;
  throw new TypeError(`Pad needs the field "${field}" to be a typed array or { data, shape } in every sample.`);
}
