import { ConfigError } from "@treadle/core";
import { isPlainObject } from "@treadle/core/internal";
import { stackedBuffers } from "../batch-buffers.js";
import type { CollateSource, DataSource } from "../dataset.js";
import type { Origin } from "../registries.js";
import type { LoadedBatch } from "./collate-share.js";
import type { Plan, Share } from "./read-share.js";

/** What a worker needs to make the same dataset as the main thread. */
export interface WorkerSpec {
  isLoaderWorker: true;
  plan: Plan;
  dataset: DataSource;
  collate: CollateSource | undefined;
  /** False when `collate` is a function, which cannot leave the main thread. */
  collates: boolean;
  imports: readonly string[];
  /** The registry entries that the configs name. `registry` is a position in `DATA_REGISTRIES`. */
  entries: (Origin & { registry: number; name: string })[];
}

export interface Request {
  id: number;
  epoch: number;
  batch: number;
}

/** The reply to the request with this id answers for the start of the worker, with the dataset's length. */
export const STARTED = -1;

export interface Reply {
  id: number;
  value?: LoadedBatch | Share | number;
  error?: SentError;
}

interface SentError {
  name: string;
  message: string;
  stack?: string;
  cause?: SentError;
}

export function sendError(error: unknown, depth = 0): SentError {
  if (!(error instanceof Error)) return { name: "Error", message: String(error) };
  const cause = error.cause === undefined || depth > 4 ? undefined : sendError(error.cause, depth + 1);
  return { name: error.name, message: error.message, stack: error.stack, cause };
}

export function receiveError({ name, message, stack, cause }: SentError): Error {
  const Kind = name === "ConfigError" ? ConfigError : Error;
  return Object.assign(new Kind(message, cause && { cause: receiveError(cause) }), { name }, stack && { stack });
}

/**
 * Readies `value` to be posted, and adds the buffers to hand over to `transfer`. What collation stacked goes as it is.
 * Any other array may be one that the dataset keeps, or a view of a huge one, so its own elements are copied out.
 */
export function pack(value: unknown, transfer: Set<ArrayBuffer>, depth = 0): unknown {
  if (typeof value !== "object" || value === null || depth > 32) return value;
  if (ArrayBuffer.isView(value)) {
    if (value instanceof DataView || value.buffer instanceof SharedArrayBuffer) return value;
    const owned = stackedBuffers.has(value.buffer);
    // A Buffer's own `slice` gives a view.
    const array = owned ? value : Buffer.isBuffer(value) ? new Uint8Array(value) : (value as Uint8Array).slice();
    transfer.add(array.buffer as ArrayBuffer);
    return array;
  }
  if (Array.isArray(value)) return value.map((each) => pack(each, transfer, depth + 1));
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, pack(each, transfer, depth + 1)]));
}
