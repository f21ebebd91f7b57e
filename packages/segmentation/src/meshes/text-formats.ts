import { readFile, stat } from "node:fs/promises";
import { ConfigError } from "treadle/core";

/** The largest mesh or cloud file: 500 MiB, just under what one string can hold. */
export const MAX_FILE_BYTES = 500 * 2 ** 20;

/** Checks that a path names a file that is neither empty nor too large. */
export async function checkFile(path: string): Promise<void> {
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile()) throw new ConfigError(`${path}: ${found ? "this is not a file" : "there is no such file"}.`);
  if (found.size === 0) throw new ConfigError(`${path}: the file is empty.`);
  if (found.size > MAX_FILE_BYTES) {
    throw new ConfigError(
      `${path}: the file has ${found.size} bytes, over the limit of 500 MiB. Simplify or split it.`,
    );
  }
}

export async function readBytes(path: string): Promise<Buffer> {
  await checkFile(path);
  return readFile(path);
}

/** The lines of a text as a lower-case keyword and words, without `#` comments; a final backslash joins two lines. */
export function* statements(text: string): Generator<{ keyword: string; words: string[]; line: number }> {
  let held = "";
  for (let start = 0, line = 1; start < text.length; line++) {
    const found = text.indexOf("\n", start);
    const end = found < 0 ? text.length : found;
    const content = text
      .slice(start, end)
      .replace(/^\s*#.*|\s#(\s.*|$)/s, "")
      .trim();
    start = end + 1;
    if (content.endsWith("\\") && start < text.length) held += `${content.slice(0, -1)} `;
    else {
      const [keyword, ...words] = (held + content).trim().split(/\s+/);
      held = "";
      if (keyword) yield { keyword: keyword.toLowerCase(), words, line };
    }
  }
}

/** A number as exporters write it, some with a decimal comma, and some with an exponent like `3.1+e2`. */
export function parseNumber(word: string | undefined): number | undefined {
  const value = Number(word);
  if (!Number.isNaN(value)) return value;
  const mended = Number(
    word
      ?.replace(",", ".")
      .replace("−", "-")
      .replace(/([+-])e/i, "e$1"),
  );
  return Number.isNaN(mended) ? undefined : mended;
}
