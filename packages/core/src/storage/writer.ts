import type { Logger } from "../logging/logger.js";
import { type ConfigOf, Registry } from "../registry.js";

/** Pixels row by row, with 1, 3 or 4 channels side by side: bytes in 0..255, or floats in [0, 1]. */
export interface LogImage {
  data: Uint8Array | Uint8ClampedArray | Float32Array;
  width: number;
  height: number;
  channels: number;
}

/** Points for TensorBoard's projector: `shape` is [points, dimensions]. */
export interface LogEmbedding {
  data: Float32Array;
  shape: readonly number[];
  labels?: readonly string[];
}

/** Everything that was put into the storage during one step, by name. */
export interface LogRecord {
  step: number;
  epoch: number;
  scalars: Record<string, number>;
  images?: Record<string, LogImage>;
  histograms?: Record<string, Float32Array | Float64Array>;
  texts?: Record<string, string>;
  embeddings?: Record<string, LogEmbedding>;
}

/** What a writer learns as a run starts. */
export interface WriterContext {
  runDir?: string;
  /** The step that the run starts from. What an earlier attempt wrote for later steps must go; at 0, all of it. */
  step: number;
  logger: Logger;
}

/** Sends records somewhere. Only rank 0 has writers. Each method may be async. */
export interface Writer {
  open?(context: WriterContext): unknown;
  /** Records come in the order of their steps. */
  write(record: LogRecord): unknown;
  /** Called after each batch of records. Once it has finished, killing the process loses none of them. */
  flush?(): unknown;
  close?(): unknown;
}

/** The options of each entry of {@link WRITERS}, by name. */
export interface WriterTypes {}

/** `{ type, ...options }` for an entry of {@link WRITERS}. */
export type WriterConfig = ConfigOf<WriterTypes>;

/** The writers that a config can name. */
export const WRITERS = new Registry<Writer, WriterTypes>("writer");
