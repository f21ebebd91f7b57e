import { readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { ConfigError } from "@treadle/core";
import { decodeText, messageOf } from "@treadle/core/internal";

/** A limit on what a reader takes into memory. */
export interface ReadOptions {
  /** A larger file is refused before it is read. Default: 256 MiB for text, just under 2 GiB for arrays. */
  maxBytes?: number;
}

const MOST_TEXT_BYTES = 256 * 2 ** 20;
export const MOST_ARRAY_BYTES = 2 ** 31 - 1;

export function pathOf(path: string | URL): string {
  return String(path).startsWith("file:") ? fileURLToPath(path) : String(path);
}

export function readBytes(path: string, maxBytes: number): Buffer {
  let problem: string;
  try {
    const stats = statSync(path);
    if (stats.isDirectory()) problem = "expected a file; it is a folder.";
    else if (stats.size > maxBytes) problem = `it has ${stats.size} bytes, over the limit of ${maxBytes} (maxBytes).`;
    else if (!stats.isFile() && !stats.isFIFO()) problem = "expected a file; it is a device or a socket.";
    else return readFileSync(path);
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === "ENOENT";
    problem = missing ? `there is no such file (the working directory is ${process.cwd()}).` : messageOf(error);
  }
  throw new ConfigError(`${path}: ${problem}`);
}

/** The text of a file in UTF-8, UTF-16 or Windows-1252, without its byte-order mark, and with `\n` ending each line. */
export function readText(path: string | URL, { maxBytes = MOST_TEXT_BYTES }: ReadOptions = {}): string {
  const file = pathOf(path);
  const bytes = readBytes(file, maxBytes);
  const text = decodeText(bytes);
  if (text.slice(0, 4096).includes("\0")) {
    const zipped = bytes.toString("latin1", 0, 4) === "PK\x03\x04";
    const hint = zipped ? " If it is a spreadsheet, save it as CSV." : "";
    throw new ConfigError(`${file}: expected text; it holds binary data.${hint}`);
  }
  // Old Windows programs end a file with Ctrl-Z.
  return text.endsWith("\x1a") ? text.slice(0, -1) : text;
}
