import type { TrainerBase } from "@treadle/core";
import { isPlainObject } from "@treadle/core/internal";
import type { HostArray, LoadedBatch } from "@treadle/data";
import { recycleBatch } from "@treadle/data/internal";
import { tf } from "@treadle/engine";
import { copiesArrays } from "@treadle/engine/internal";
import type { Outputs, StepOutput } from "./loss-result.js";
import { isDirect } from "./open-loader.js";
import type { BatchSource } from "./options.js";

/** A micro-batch. `open` makes its tensors, so call it inside `tf.tidy`. */
export interface Piece {
  size: number;
  open(): unknown;
}

/** A loaded batch as tensors, and the owner of every tensor that lives as long as its step does. */
export class LiveBatch {
  /** Undefined when this rank's share is empty. */
  readonly batch: unknown;
  readonly #firstId = nextTensorId();
  readonly #owned: unknown[] = [];
  #isDisposed = false;

  /** @param passStart `nextTensorId()` as the pass over the data began. Older tensors are the dataset's, and stay. */
  constructor(
    readonly loaded: LoadedBatch,
    readonly spans: TrainerBase["spans"],
    readonly passStart: number,
  ) {
    this.batch = toTensors(loaded.batch);
    this.own(tensorsIn([this.batch, loaded.pieces, loaded.standIn]));
  }

  /** Cuts `batch`, which hooks may have changed, into micro-batches. */
  pieces(batch: unknown, microBatchSize = Infinity): Piece[] {
    const { size, pieces } = this.loaded;
    if (size === 0) return [];
    if (size <= microBatchSize) return [{ size, open: () => batch }];
    if (pieces) return pieces.map((piece) => ({ size: piece.size, open: () => toTensors(piece.batch) }));
    return Array.from({ length: Math.ceil(size / microBatchSize) }, (_, index) => {
      const start = index * microBatchSize;
      const end = Math.min(size, start + microBatchSize);
      return { size: end - start, open: () => sliceRows(batch, start, end, size) };
    });
  }

  /** One sample for a rank that must run the model in step with the others, though it has no piece. */
  standIn(): Piece {
    return { size: 0, open: () => toTensors(this.loaded.standIn) };
  }

  /** Disposes the tensors in `value` with this batch, unless someone calls `tf.keep` on them. */
  own<T>(value: T): T {
    this.#owned.push(value);
    return value;
  }

  /** Takes on the tensors that were made for `batch` during this step. */
  adopt(batch: unknown): void {
    this.own(tensorsIn(batch).filter(({ id }) => id > this.#firstId));
  }

  /** Makes tensors for a hook that belong to this batch, and not to the hook or to a `tf.tidy` that it has open. */
  lend<T>(make: () => T): T {
    const { state } = tf.engine();
    const scope = state.activeScope;
    Object.assign(state, { activeScope: null });
    try {
      return this.own(this.spans.run("lend", make));
    } finally {
      state.activeScope = scope;
    }
  }

  /** What hooks read. The outputs of several micro-batches are joined along the first axis, when first asked for. */
  output(
    { loss, ...metrics }: Record<string, number>,
    parts: readonly Outputs[],
    skipped = false,
    gradientNorm = 0,
  ): StepOutput {
    let joined = parts.length <= 1 ? (parts[0] ?? {}) : undefined;
    const joinParts = (): Outputs => (this.#isDisposed ? {} : this.lend(() => join(parts) as Outputs));
    return {
      loss,
      metrics,
      skipped,
      gradientNorm,
      get outputs(): Outputs {
        joined ??= joinParts();
        return joined;
      },
    };
  }

  dispose(): void {
    this.#isDisposed = true;
    for (const tensor of tensorsIn(this.#owned)) {
      if (tensor.id > this.passStart && !tensor.kept && !(tensor instanceof tf.Variable)) tensor.dispose();
    }
  }
}

/** A number that parts the ids of the tensors made so far from those of later ones. */
function nextTensorId(): number {
  return (tf.engine() as unknown as { nextTensorId(): number }).nextTensorId();
}

/** One pass over a loader. Each batch is disposed when the next is asked for, or the loop is left. */
export async function* liveBatches(
  loader: BatchSource,
  { epoch, start = 0, spans }: { epoch: number; start?: number; spans: TrainerBase["spans"] },
): AsyncGenerator<LiveBatch> {
  const passStart = nextTensorId();
  const recycles = isDirect(loader);
  for await (const loaded of loader.batches(epoch, start)) {
    const live = new LiveBatch(loaded, spans, passStart);
    if (recycles && copiesArrays()) recycleBatch(loaded.batch);
    try {
      yield live;
    } finally {
      live.dispose();
    }
  }
}

function isHostArray(value: Record<string, unknown>): value is HostArray & Record<string, unknown> {
  const { data, shape } = value;
  const isNumbers = ArrayBuffer.isView(data) || (Array.isArray(data) && typeof data[0] === "number");
  return isNumbers && Array.isArray(shape);
}

function toTensors(value: unknown): unknown {
  if (!isPlainObject(value)) return value;
  if (isHostArray(value)) {
    // A collate function may give other kinds of numbers than the default one does.
    const { data, shape } = value;
    if (data instanceof Float32Array || data instanceof Int32Array) return tf.tensor(data, shape);
    const isFloat = Array.isArray(data) || (data as unknown) instanceof Float64Array;
    return tf.tensor(isFloat ? Float32Array.from(data) : Int32Array.from(data), shape);
  }
  return mapRecord(value, toTensors);
}

function sliceRows(value: unknown, start: number, end: number, size: number): unknown {
  if (value instanceof tf.Tensor) return value.shape[0] === size ? tf.slice(value, start, end - start) : value;
  if (Array.isArray(value)) return value.length === size ? value.slice(start, end) : value;
  return isPlainObject(value) ? mapRecord(value, (inner) => sliceRows(inner, start, end, size)) : value;
}

function join(parts: readonly unknown[]): unknown {
  const [first] = parts;
  if (isPlainObject(first))
    return mapRecord(first, (_, key) => join(parts.map((part) => (part as typeof first)?.[key])));
  if (Array.isArray(first)) return parts.flat();
  const fits = (part: unknown): part is tf.Tensor =>
    first instanceof tf.Tensor &&
    part instanceof tf.Tensor &&
    tf.util.arraysEqual(part.shape.slice(1), first.shape.slice(1));
  if (!parts.every(fits)) return parts.at(-1);
  return parts[0].rank === 0 ? tf.stack([...parts]) : tf.concat([...parts]);
}

function mapRecord(record: Record<string, unknown>, change: (value: unknown, key: string) => unknown): unknown {
  const mapped: Record<string, unknown> = {};
  for (const key in record) mapped[key] = change(record[key], key);
  return mapped;
}

export function tensorsIn(value: unknown, found: tf.Tensor[] = [], depth = 0): tf.Tensor[] {
  if (value instanceof tf.Tensor) found.push(value);
  // Samples may carry large or circular data of their own, deep down, where no tensor of ours is.
  else if (depth < 6 && (Array.isArray(value) || isPlainObject(value))) {
    for (const inner of Object.values(value)) if (typeof inner === "object") tensorsIn(inner, found, depth + 1);
  }
  return found;
}
