import { closeSync, existsSync, fstatSync, ftruncateSync, openSync, readFileSync, readSync, writeSync } from "node:fs";
import { decodeText } from "../utilities/decode-text.js";
import { replaceFile } from "./output-path.js";

const NEWLINE = 10;
const TAIL_BYTES = 4096;

/** A file with one line for each step. A step's values may come in parts, so its last line can be written again. */
export class LineFile {
  #descriptor: number | undefined;
  #lastStart = 0;
  #end = 0;

  constructor(readonly path: string) {}

  read(): string {
    return existsSync(this.path) ? decodeText(readFileSync(this.path)) : "";
  }

  /** The first bytes of the file, as UTF-8. */
  readStart(bytes: number): string {
    if (!existsSync(this.path)) return "";
    const descriptor = openSync(this.path, "r");
    try {
      const buffer = Buffer.alloc(bytes);
      return buffer.toString("utf8", 0, readSync(descriptor, buffer));
    } finally {
      closeSync(descriptor);
    }
  }

  /** Makes `lines` the whole file, and opens it for more. */
  reset(lines: readonly string[]): void {
    this.close();
    const text = lines.map((line) => `${line}\n`).join("");
    try {
      replaceFile(this.path, text);
      this.#end = Buffer.byteLength(text);
      this.#lastStart = Math.max(0, this.#end - Buffer.byteLength(`${lines.at(-1) ?? ""}\n`));
    } finally {
      if (existsSync(this.path)) this.#descriptor = openSync(this.path, "r+");
    }
  }

  /**
   * Cuts the file after the last line that `stays`, opens it for more, and gives that line. Only the end of the file is
   * read, so a long run resumes as fast as a short one. It gives nothing, and cuts nothing, when no line stays or the
   * file is not whole lines of UTF-8.
   */
  cutAfter(stays: (line: string) => boolean): string | undefined {
    this.close();
    if (!existsSync(this.path)) return undefined;
    const descriptor = openSync(this.path, "r+");
    this.#descriptor = descriptor;
    const { size } = fstatSync(descriptor);
    for (let from = size; from > 0; ) {
      from = Math.max(0, size - 4 * (size - from) - TAIL_BYTES);
      const tail = Buffer.alloc(size - from);
      readSync(descriptor, tail, 0, tail.length, from);
      if (tail.at(-1) !== NEWLINE || tail.includes(0)) return undefined;
      for (let end = tail.length, start: number; end > 1; end = start) {
        start = tail.lastIndexOf(NEWLINE, end - 2) + 1;
        // The first line of the tail may be part of one, or start with a byte order mark.
        if (start === 0) break;
        const line = tail.toString("utf8", start, end - 1);
        if (!stays(line)) continue;
        [this.#lastStart, this.#end] = [from + start, from + end];
        ftruncateSync(descriptor, this.#end);
        return line;
      }
    }
    return undefined;
  }

  append(line: string): void {
    this.#put(line, this.#end);
  }

  replaceLast(line: string): void {
    this.#put(line, this.#lastStart);
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #put(line: string, start: number): void {
    if (this.#descriptor === undefined) throw new Error(`${this.path} is closed. Call the writer's open() again.`);
    const bytes = Buffer.from(`${line}\n`);
    writeAt(this.#descriptor, bytes, start);
    if (start + bytes.length < this.#end) ftruncateSync(this.#descriptor, start + bytes.length);
    [this.#lastStart, this.#end] = [start, start + bytes.length];
  }
}

/** Writes by position, so that the next write covers whatever a failed one left. */
export function writeAt(descriptor: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length; ) {
    done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
  }
}

/** A record's scalars by name, sorted. A scalar cannot take the place of the `step` and `epoch` fields. */
export function scalarFields(scalars: Record<string, number>): [string, number][] {
  const rename = (name: string): string => (name === "step" || name === "epoch" ? `scalars/${name}` : name);
  return Object.keys(scalars)
    .sort()
    .map((name) => [rename(name), scalars[name]]);
}
