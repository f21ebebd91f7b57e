import type { HostArray, HostBatch } from "./dataset.js";

/** Smaller buffers cost little, and larger ones come with steps so long that a collection does not show. */
const [MIN_BYTES, MAX_BYTES] = [1 << 12, 1 << 24];
const MAX_SPARE = 8;

/** Buffers made here belong to their batch alone, so a worker may give them away without a copy. */
export const stackedBuffers = new WeakSet<ArrayBufferLike>();

/** The batches of which only the loader's reader has seen the buffers: no collate function of the user's made them. */
const unseen = new WeakSet<HostBatch>();
const spare: ArrayBufferLike[] = [];

/** Memory for a stacked field, which is not cleared. */
export function takeBuffer(bytes: number): ArrayBufferLike {
  const at = bytes < MIN_BYTES ? -1 : spare.findIndex((buffer) => buffer.byteLength === bytes);
  if (at >= 0) return spare.splice(at, 1)[0];
  const { buffer } = Buffer.allocUnsafeSlow(bytes);
  stackedBuffers.add(buffer);
  return buffer;
}

export function markRecyclable(batch: HostBatch): HostBatch {
  unseen.add(batch);
  return batch;
}

/**
 * Lets later batches use the memory of one that its reader has copied and will not look at again. V8 answers a steady
 * flow of new buffers with a full garbage collection every few dozen steps, which a small model's step feels.
 */
export function recycleBatch(batch: HostBatch | undefined): void {
  if (!batch || !unseen.delete(batch)) return;
  for (const field in batch) {
    const buffer = (batch[field] as Partial<HostArray>).data?.buffer;
    if (!buffer || buffer.byteLength < MIN_BYTES || buffer.byteLength > MAX_BYTES) continue;
    if (spare.push(buffer) > MAX_SPARE) spare.shift();
  }
}
