import { renameSync } from "node:fs";
import type { LogRecord, Writer, WriterContext } from "../storage/writer.js";
import { LineFile, scalarFields } from "./line-file.js";
import { outputPath } from "./output-path.js";

interface Codec {
  parse(text: string): string[][];
  format(cells: string[]): string;
}

const HEADER_BYTES = 1 << 16;

/** A table with a row for each step and a column for each scalar. A new name widens the whole table. */
export class CsvWriter implements Writer {
  #file: LineFile | undefined;
  #codec!: Codec;
  #columns = new Map<string, number>();
  #last: string[] | undefined;

  constructor(readonly path: string) {}

  async open(context: WriterContext): Promise<void> {
    this.close();
    const path = outputPath("Csv", this.path, context);
    this.#file = path === undefined ? undefined : new LineFile(path);
    if (!this.#file) return;
    this.#codec = await loadCodec();
    if (context.step > 0 && this.#cutTail(this.#file, context.step)) return;
    const text = context.step > 0 ? this.#file.read() : "";
    let [header = ["step", "epoch"], ...rows] = this.#codec.parse(text);
    if (header[0] !== "step" || header[1] !== "epoch" || new Set(header).size < header.length) {
      const aside = `${path}.${Date.now()}.old`;
      renameSync(this.#file.path, aside);
      context.logger.warn(`${path} does not start with the columns step and epoch, so it was moved to ${aside}.`);
      [header, rows] = [["step", "epoch"], []];
    }
    // A kill can tear the last row anywhere, even inside its step.
    if (!text.endsWith("\n") && rows.at(-1)?.length !== header.length) rows.pop();
    const kept = rows.filter(([step]) => /^\d+$/.test(step) && Number(step) <= context.step);
    this.#reset(this.#file, header, kept);
  }

  write({ step, epoch, scalars }: LogRecord): void {
    const fields = scalarFields(scalars).map(([name, value]) => [asText(name), String(value)]);
    if (!this.#file || fields.length === 0) return;
    const added = fields.map(([name]) => name).filter((name) => !this.#columns.has(name));
    if (added.length > 0) {
      const header = [...new Set([...this.#columns.keys(), ...added])];
      this.#reset(this.#file, header, this.#codec.parse(this.#file.read()).slice(1));
    }
    const earlier = this.#last?.[0] === String(step) ? this.#last : undefined;
    const row = widen(earlier ?? [String(step), String(epoch)], this.#columns.size);
    for (const [name, value] of fields) row[this.#columns.get(name) as number] = value;
    // A new row holds only numbers, which need no quotes.
    if (earlier) this.#file.replaceLast(this.#codec.format(row));
    else this.#file.append(row.join(","));
    this.#last = row;
  }

  close(): void {
    this.#file?.close();
  }

  /** Goes on from a file that is as this writer left it, by reading only its header and its end. */
  #cutTail(file: LineFile, step: number): boolean {
    const line = /^step,epoch(,[^"\r\n]*)?(?=\n)/.exec(file.readStart(HEADER_BYTES))?.[0];
    const header = line?.split(",") ?? [];
    if (line === undefined || new Set(header).size < header.length) return false;
    const isOwn = (row: string): boolean => /^\d+,[^"\r]*$/.test(row) && row.split(",").length === header.length;
    // A row that is not ours stops the cut, and is left to the full reading.
    const last = file.cutAfter((row) => !isOwn(row) || Number.parseInt(row, 10) <= step);
    if (last === undefined || !isOwn(last)) return false;
    this.#columns = new Map(header.map((name, index) => [name, index]));
    this.#last = last.split(",");
    return true;
  }

  #reset(file: LineFile, header: string[], rows: string[][]): void {
    file.reset([header, ...rows].map((row) => this.#codec.format(widen(row, header.length))));
    this.#columns = new Map(header.map((name, index) => [name, index]));
    this.#last = rows.at(-1);
  }
}

function widen(row: string[], length: number): string[] {
  return Array.from({ length }, (_, index) => row[index] ?? "");
}

/** A spreadsheet would run a name that starts like a formula; an apostrophe keeps it text. */
function asText(name: string): string {
  return name.replace(/\r\n?/g, "\n").replace(/^(?=['=+\-@\s])/, "'");
}

async function loadCodec(): Promise<Codec> {
  const [{ parse }, { stringify }] = await Promise.all([import("csv-parse/sync"), import("csv-stringify/sync")]);
  return {
    parse: (text) =>
      parse(text, {
        // A spreadsheet may have saved the file again between two attempts of the run.
        delimiter: /^"?step"?([,;\t])/.exec(text)?.[1] ?? ",",
        relax_column_count: true,
        relax_quotes: true,
        skip_empty_lines: true,
        skip_records_with_error: true,
      }),
    format: (cells) => stringify([cells], { eof: false, quoted_match: /[;\t\n]/ }),
  };
}
