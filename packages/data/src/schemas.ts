import { z } from "@treadle/core";
import { isPlainObject } from "@treadle/core/internal";
import type { CollateSource, DataSource, ModuleSource, ReadyData, TransformSource } from "./dataset.js";

export function isReadyData(value: unknown): value is ReadyData {
  if (typeof value === "function") return true;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return false;
  const { get, stream } = value as Record<string, unknown>;
  if (typeof get === "function" || typeof stream === "function") return true;
  return Symbol.iterator in value || Symbol.asyncIterator in value;
}

/** Whether `value` describes a dataset by module or registry entry, as a worker thread needs. */
export function isNamedSource(value: unknown): value is Record<string, unknown> {
  return isPlainObject(value) && !isReadyData(value) && ("type" in value || "module" in value);
}

export const EXPECTED_DATA =
  "expected an array of samples, { length, get(index) }, a stream, { type, ...options } or { module }";

/** Checks the kind of a data source only, and copies nothing. Its options are checked when it is opened. */
export const dataSource: z.ZodType<DataSource, DataSource> = z.custom<DataSource>(
  (value) => isReadyData(value) || isNamedSource(value),
  EXPECTED_DATA,
);

export const collateSource: z.ZodType<CollateSource, CollateSource> = z.custom<CollateSource>(
  (value) => typeof value === "function" || typeof value === "string" || isPlainObject(value),
  "expected a function of the samples, or the name or config of one in COLLATES",
);

export const transformSources: z.ZodType<TransformSource[], readonly TransformSource[]> = z.array(
  z.custom<TransformSource>(
    (value) => typeof value === "function" || isPlainObject(value),
    "expected a function of a sample, or { type, ...options }",
  ),
);

export const filePath = z.union([z.string().min(1), z.instanceof(URL)]);

export const moduleSource: z.ZodType<ModuleSource> = z.strictObject({
  module: filePath,
  export: z.string().optional(),
  options: z.unknown().optional(),
  transforms: transformSources.optional(),
});

/** A side, or `[height, width]`. */
export const imageSize = z.union([z.int().positive(), z.tuple([z.int().positive(), z.int().positive()]).readonly()]);
