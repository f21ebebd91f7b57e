import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

/** Options of {@link writeCsv}. */
export interface WriteCsvOptions {
  /** The columns that come first. The rows' other keys follow, in first-seen order. */
  columns?: readonly string[];
}

/** A spreadsheet would run text that starts like a formula, in ASCII or full-width; an apostrophe keeps it text. */
function asText(text: string): string {
  return text.replace(/^(?=['=+\-@\s＝＋－＠])/, "'");
}

function cellOf(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  return asText(typeof value === "object" ? JSON.stringify(value) : String(value));
}

/**
 * Writes records as a UTF-8 table with a header, making its folder if need be. Text that a spreadsheet would take for a
 * formula gets an apostrophe in front; numbers are left as they are, and lists and records become JSON.
 */
export async function writeCsv(path: string, rows: readonly object[], options: WriteCsvOptions = {}): Promise<void> {
  const { stringify } = await import("csv-stringify/sync");
  const columns = [...new Set([...(options.columns ?? []), ...rows.flatMap(Object.keys)])];
  const lines = rows.map((row) => {
    const values = new Map(Object.entries(row));
    return columns.map((column) => cellOf(values.get(column)));
  });
  await mkdir(dirname(path), { recursive: true });
  // Some spreadsheets split on semicolons and tabs too, which would start a new cell inside the text.
  await writeFile(path, stringify([columns.map(asText), ...lines], { quoted_match: /[;\t\r\n]/ }));
}
