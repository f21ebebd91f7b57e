import { createRequire } from "node:module";
import { ConfigError } from "@treadle/core";
import { messageOf } from "@treadle/core/internal";
import { looksNumeric } from "./typed-number.js";

/** One row of a table. */
export interface TableRow {
  /** The line of the file on which it starts, from 1. */
  readonly line: number;
  /** Its cells as text, without the spaces around them. */
  readonly cells: string[];
}

// A comma comes last, since it also splits the decimal commas of a file that has another delimiter.
const DELIMITERS = ["\t", ";", "|", ","];
const SNIFFED_CHARACTERS = 2 ** 17;

/** The rows of delimited text that hold anything. */
export function splitRows(text: string, delimiter: string, file: string): TableRow[] {
  const rows: TableRow[] = [];
  const add = (line: number, raw: string[]): null => {
    const cells = raw.map((cell) => cell.trim());
    if (cells.some(Boolean)) rows.push({ line, cells });
    return null;
  };
  if (!text.includes('"')) {
    for (const [index, line] of text.split("\n").entries()) add(index + 1, line.split(delimiter));
    return rows;
  }
  const { parse } = createRequire(import.meta.url)("csv-parse/sync") as typeof import("csv-parse/sync");
  let ended = 0;
  try {
    parse(text, {
      delimiter,
      record_delimiter: "\n",
      relax_column_count: true,
      relax_quotes: true,
      // Trimming would take a tab between two empty cells for a space.
      ltrim: delimiter.trim() !== "",
      on_record: (cells: string[], { lines }) => {
        const line = ended + 1;
        ended = lines;
        return add(line, cells);
      },
    });
  } catch (error) {
    const unclosed = (error as { code?: string }).code === "CSV_QUOTE_NOT_CLOSED";
    const problem = unclosed
      ? 'a quote is opened and never closed. Inside quotes, write a quote as "".'
      : messageOf(error);
    throw new ConfigError(`${file}, line ${ended + 1}: ${problem}`, { cause: error });
  }
  return rows;
}

/** The delimiter that gives the most rows of one width. A file of one column gets one that it does not hold. */
export function sniffDelimiter(text: string): string {
  const lines = text
    .slice(0, SNIFFED_CHARACTERS)
    .replace(/(^|[\t;|,]) *"(?:[^"]|"")*"/gm, "$1q")
    .split("\n")
    .filter((line) => line.trim() !== "" && !line.startsWith("#"));
  let best = { delimiter: "\x1f", rows: 0 };
  for (const delimiter of DELIMITERS) {
    const widths = lines.map((line) => line.split(delimiter).length).filter((width) => width > 1);
    const usual = commonest(widths);
    const rows = widths.filter((width) => width === usual).length;
    // A few lines of title or notes may lack the delimiter, but not most of the file.
    const isCommon = widths.length > lines.length / 4;
    const headsNumbers = !lines[0]?.includes(delimiter) && delimiter === "," && lines.slice(1).every(looksNumeric);
    if (rows > best.rows && isCommon && !headsNumbers) best = { delimiter, rows };
  }
  return best.delimiter;
}

/** The value that occurs most often; of several, the largest. */
export function commonest(values: readonly number[]): number {
  const counts = new Map<number, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((one, other) => other[1] - one[1] || other[0] - one[0])[0]?.[0] ?? 0;
}
