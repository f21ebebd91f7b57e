import { isPlainObject } from "../errors.js";
import type { LogRecord, Writer, WriterContext } from "../storage/writer.js";
import { LineFile, scalarFields } from "./line-file.js";
import { outputPath } from "./output-path.js";

type Row = { step: number } & Record<string, unknown>;

/** One JSON object for each step: `step`, `epoch`, then the scalars by name. JSON has no NaN, so those are strings. */
export class JsonLinesWriter implements Writer {
  #file: LineFile | undefined;
  #last: Row | undefined;

  constructor(readonly path: string) {}

  open(context: WriterContext): void {
    this.close();
    const path = outputPath("JsonLines", this.path, context);
    this.#file = path === undefined ? undefined : new LineFile(path);
    const stays = (line: string): boolean => (parseRow(line)?.step ?? Infinity) <= context.step;
    let last = context.step > 0 ? this.#file?.cutAfter(stays) : undefined;
    if (last === undefined) {
      const kept = context.step > 0 ? (this.#file?.read().split("\n") ?? []).filter(stays) : [];
      this.#file?.reset(kept);
      last = kept.at(-1);
    }
    this.#last = parseRow(last ?? "");
  }

  write({ step, epoch, scalars }: LogRecord): void {
    const fields = scalarFields(scalars).map(([name, value]) => [name, Number.isFinite(value) ? value : `${value}`]);
    if (!this.#file || fields.length === 0) return;
    const earlier = this.#last?.step === step ? this.#last : undefined;
    const row: Row = { step, epoch, ...earlier, ...Object.fromEntries(fields) };
    const names = Object.keys(row).filter((name) => name !== "step" && name !== "epoch");
    const parts = ["step", "epoch", ...names.sort()].map(
      (name) => `${JSON.stringify(name)}:${JSON.stringify(row[name])}`,
    );
    this.#file[earlier ? "replaceLast" : "append"](`{${parts.join(",")}}`);
    this.#last = row;
  }

  close(): void {
    this.#file?.close();
  }
}

/** Nothing for a line that a kill tore. */
function parseRow(line: string): Row | undefined {
  try {
    const row: unknown = JSON.parse(line);
    return isPlainObject(row) && typeof row.step === "number" ? (row as Row) : undefined;
  } catch {
    return undefined;
  }
}
