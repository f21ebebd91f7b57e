import { closeSync, fstatSync, openSync, readdirSync, readSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { type EventCodec, FOOTER_BYTES, HEADER_BYTES, type SummaryValue } from "./event-codec.js";

// Event files of other programs in the same folder do not match, and are never touched.
const OURS = /^events\.out\.tfevents\.(\d+)\.treadle$/;

/**
 * Cuts the event files in `folder` back to `step`, torn records included. It gives the values that they hold for that
 * step, and the path of a file that TensorBoard will read after them. That is a new one, since a TensorBoard that is
 * running keeps its offset in the old.
 */
export function cutEventFiles(
  folder: string,
  step: number,
  codec: EventCodec,
): { next: string; atStep: SummaryValue[] } {
  let stamp = Math.floor(Date.now() / 1000);
  const atStep: SummaryValue[] = [];
  for (const name of readdirSync(folder).sort()) {
    const match = OURS.exec(name);
    if (!match) continue;
    stamp = Math.max(stamp, Number(match[1]) + 1);
    const path = join(folder, name);
    const length = step === 0 ? 0 : soundLength(path, step, codec, atStep);
    if (length === 0) rmSync(path);
    else truncateSync(path, length);
  }
  return { next: join(folder, `events.out.tfevents.${stamp}.treadle`), atStep };
}

/** Where the last whole summary up to `step` ends. */
function soundLength(path: string, step: number, codec: EventCodec, atStep: SummaryValue[]): number {
  const descriptor = openSync(path, "r");
  try {
    const { size } = fstatSync(descriptor);
    const read = (position: number, length: number): Buffer => {
      const bytes = Buffer.allocUnsafe(length);
      readSync(descriptor, bytes, 0, length, position);
      return bytes;
    };
    let kept = 0;
    for (let position = recordBefore(step, size, read, codec); position + HEADER_BYTES <= size; ) {
      const length = codec.length(read(position, HEADER_BYTES));
      const start = position + HEADER_BYTES;
      if (length === undefined || start + length + FOOTER_BYTES > size) break;
      const event = codec.decode(read(start, length + FOOTER_BYTES));
      position = start + length + FOOTER_BYTES;
      if (!event?.summary) continue;
      if (event.step > step) break;
      if (event.step === step) atStep.push(...event.summary.value);
      kept = position;
    }
    return kept;
  } finally {
    closeSync(descriptor);
  }
}

/**
 * Where a summary of an earlier step starts, near the end of the file, or 0. To go on from there keeps the cost of a
 * resume from growing with the run. Records do not point back, so one is found by its two checksums.
 */
function recordBefore(
  step: number,
  size: number,
  read: (position: number, length: number) => Buffer,
  codec: EventCodec,
): number {
  for (let window = 2048; window < size; window *= 4) {
    const tail = read(size - window, window);
    for (let at = 0; at + HEADER_BYTES <= window; at++) {
      const length = tail.readUInt32LE(at);
      const end = at + HEADER_BYTES + length + FOOTER_BYTES;
      if (end > window || tail.readUInt32LE(at + 4) !== 0) continue;
      if (codec.length(tail.subarray(at, at + HEADER_BYTES)) !== length) continue;
      const event = codec.decode(tail.subarray(at + HEADER_BYTES, end));
      if (event?.summary && event.step < step) return size - window + at;
      break;
    }
  }
  return 0;
}
