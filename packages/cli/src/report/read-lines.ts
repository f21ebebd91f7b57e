import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { readText } from "treadle/data";

/** A longer line is passed over. */
export const MOST_LINE_BYTES = 2 ** 20;

/**
 * The lines that a file has now, a piece at a time, so that it may have any size and may grow meanwhile. A line over
 * the limit is given as a single NUL character. The last is what follows the last line break, so it may be empty or torn.
 */
export function* readLines(path: string): Generator<string> {
  const file = openSync(path, "r");
  try {
    const { size } = fstatSync(file);
    const buffer = Buffer.allocUnsafe(MOST_LINE_BYTES);
    let skipping = false;
    for (let position = 0; ; ) {
      const piece = buffer.subarray(0, readSync(file, buffer, 0, Math.min(buffer.length, size - position), position));
      // An editor has saved it again: with a byte-order mark, as UTF-16, or with the line ends of old Macs.
      if (position === 0 && (piece[0] >= 0xef || piece[1] === 0 || (piece.includes(13) && !piece.includes(10)))) {
        return yield* readText(path).split("\n");
      }
      const isLast = piece.length < buffer.length;
      const end = isLast ? piece.length : piece.lastIndexOf(10);
      if (end >= 0) {
        const lines = piece.toString("utf8", 0, end).split("\n");
        if (skipping) lines[0] = "\0";
        yield* lines;
      }
      if (isLast) return;
      skipping = end < 0;
      position += skipping ? piece.length : end + 1;
    }
  } finally {
    closeSync(file);
  }
}
