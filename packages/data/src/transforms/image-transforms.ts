import { ConfigError, z } from "@treadle/core";
import { describeValue, didYouMean } from "@treadle/core/internal";
import type { HostArray, Sample, Transform } from "../dataset.js";
import { randomInteger } from "../random.js";
import { imageSize } from "../schemas.js";

const fields = z.array(z.string()).min(1).readonly().default(["x"]);
const perChannel = (each: z.ZodNumber): z.ZodType<number | readonly number[], number | readonly number[]> =>
  z.union([each, z.array(each).min(1)]);

export const normalizeOptions = z.strictObject({
  mean: perChannel(z.number()),
  std: perChannel(z.number().positive()),
  fields,
});
export const flipOptions = z.strictObject({ p: z.number().min(0).max(1).default(0.5), fields });
export const centerCropOptions = z.strictObject({ size: imageSize, fill: z.number().default(0), fields });
export const randomCropOptions = centerCropOptions.extend({ padding: z.int().min(0).default(0) });

/** `(value - mean) / std`, with one of each or one for each channel (the last axis). */
export function normalize({ mean, std, fields }: z.output<typeof normalizeOptions>): Transform {
  const [means, stds] = [[mean].flat(), [std].flat()];
  return (sample) =>
    mapFields(sample, fields, (field) => {
      const value = sample[field];
      const flat = ArrayBuffer.isView(value) ? (value as Float32Array) : undefined;
      const { data, shape } = flat ? { data: flat, shape: [flat.length] } : arrayIn(sample, field, 1);
      const channels = Math.max(means.length, stds.length);
      if ([means, stds].some(({ length }) => length > 1 && length !== shape.at(-1))) {
        throw new ConfigError(
          `Normalize has values for ${channels} channels, but "${field}" has the shape [${shape}].`,
        );
      }
      const result = new Float32Array(data.length);
      for (let channel = 0; channel < channels; channel++) {
        const [shift, scale] = [means[channel] ?? means[0], stds[channel] ?? stds[0]];
        for (let at = channel; at < data.length; at += channels) result[at] = (data[at] - shift) / scale;
      }
      return flat ? result : { data: result, shape };
    });
}

/** Mirrors every one of `fields` along `axis` (0 is the height), or none of them. */
export function randomFlip(axis: 0 | 1, { p, fields }: z.output<typeof flipOptions>): Transform {
  return (sample, { rng }) => {
    if (rng() >= p) return sample;
    return mapFields(sample, fields, (field) => {
      const { data, shape } = arrayIn(sample, field, 2);
      const result = blankLike(data, data.length);
      const span = axis === 0 ? data.length : data.length / shape[0];
      const cell = span / shape[axis];
      for (let start = 0; start < data.length; start += span) {
        for (let from = start, to = start + span - cell; to >= start; from += cell, to -= cell) {
          for (let at = 0; at < cell; at++) result[to + at] = data[from + at];
        }
      }
      return { data: result, shape };
    });
  };
}

/** Cuts one window from every one of `fields`: at random, or the middle. What lies outside the image is `fill`. */
export function crop({
  size,
  fill,
  fields,
  padding,
}: z.output<typeof centerCropOptions> & { padding?: number }): Transform {
  const [height, width] = typeof size === "number" ? [size, size] : size;
  return (sample, { rng }) => {
    const [rows, columns] = arrayIn(sample, fields[0], 2).shape;
    const place = (spare: number): number =>
      padding === undefined || spare + 2 * padding < 0
        ? Math.trunc(spare / 2)
        : randomInteger(rng, -padding, spare + padding + 1);
    const [top, left] = [place(rows - height), place(columns - width)];
    return mapFields(sample, fields, (field) => {
      const { data, shape } = arrayIn(sample, field, 2);
      if (shape[0] !== rows || shape[1] !== columns) {
        throw new ConfigError(`"${field}" is [${shape}], so it cannot share a crop with [${rows},${columns}].`);
      }
      const cell = data.length / (rows * columns);
      const result = blankLike(data, height * width * cell).fill(fill);
      const [from, to] = [Math.max(0, left), Math.min(columns, left + width)];
      for (let row = Math.max(0, top); from < to && row < Math.min(rows, top + height); row++) {
        const line = data.subarray((row * columns + from) * cell, (row * columns + to) * cell);
        result.set(line, ((row - top) * width + from - left) * cell);
      }
      return { data: result, shape: [height, width, ...shape.slice(2)] };
    });
  };
}

function mapFields(sample: Sample, names: readonly string[], make: (field: string) => unknown): Sample {
  const result = { ...sample };
  for (const field of names) result[field] = make(field);
  return result;
}

function blankLike(data: HostArray["data"], length: number): HostArray["data"] {
  return new (data.constructor as Float32ArrayConstructor)(length);
}

function arrayIn(sample: Sample, field: string, leastAxes: number): HostArray {
  const value = sample[field] as HostArray | undefined;
  if (ArrayBuffer.isView(value?.data) && value.shape?.length >= leastAxes) return value;
  const names = Object.keys(sample);
  const hint = value === undefined ? `${didYouMean(field, names)} Set fields to some of: ${names.join(", ")}.` : "";
  const expected = leastAxes === 2 ? "{ data, shape: [height, width, ...] }" : "a typed array or { data, shape }";
  throw new ConfigError(`expected the field "${field}" to be ${expected}; got ${describeValue(value)}.${hint}`);
}
