import { readTable, readText, type TableRow } from "treadle/data";

const EXTENSION = String.raw`\.(?:png|jpe?g|jfif|webp|tiff?|gif|avif|bmp)`;

/** The end of an image's file name. */
export const IMAGE_NAME = new RegExp(`${EXTENSION}$`, "i");

/** How many rows are looked at to tell a file's layout. */
export const SEARCHED_ROWS = 100;

const NAME_THEN_SPACE = new RegExp(String.raw`^([^\t,;|"]{1,4096}?${EXTENSION}) +(?![ \t,;|])`, "i");

/** The cells of a label file. Beside tables, it reads the two forms that scripts write with no thought of quoting. */
export function readLabelRows(file: string): readonly TableRow[] {
  const lines = readText(file)
    .split("\n")
    .map((text, at) => ({ line: at + 1, text }))
    .filter(({ text }) => text.trim() !== "");
  const texts = lines.map(({ text }) => text);
  const splitBy = (split: (text: string) => string[]): TableRow[] =>
    lines.map(({ line, text }) => ({ line, cells: split(text) }));

  const top = texts.slice(0, SEARCHED_ROWS);
  if (top.filter((text) => NAME_THEN_SPACE.test(text) && !text.includes("\t")).length > top.length / 2) {
    return splitBy(splitAtSpace);
  }
  if (hasBareQuote(texts)) {
    const width = top.reduce((most, text) => Math.max(most, text.trimEnd().split("\t").length), 0);
    return splitBy((text) => {
      const cells = text.split("\t");
      return Array.from({ length: width }, (_, at) => cells[at]?.trim() ?? "");
    });
  }
  const { rows, columns } = readTable(file, { header: false });
  return columns.length > 1 ? rows : rows.map(({ line, cells }) => ({ line, cells: splitAtSpace(cells[0]) }));
}

/** A name and a label with only a space between. A name may hold spaces too, if it has an extension. */
function splitAtSpace(line: string): string[] {
  const text = line.trim();
  const name = NAME_THEN_SPACE.exec(text)?.[1] ?? (IMAGE_NAME.test(text) ? text : text.split(/\s/, 1)[0]);
  return [name, text.slice(name.length).trim()];
}

/** Whether a tab-separated cell opens a quote that would swallow the row below it. */
function hasBareQuote(lines: readonly string[]): boolean {
  return lines.some((text, at) => {
    if (!text.includes('"')) return false;
    const cells = text.split("\t");
    const isOpen = cells.some((cell) => cell.startsWith('"') && cell.split('"').length % 2 === 0);
    const next = lines[at + 1]?.split("\t");
    // A spreadsheet's cell of two lines is closed where the next line starts.
    return isOpen && cells.length > 1 && (!next || (next.length === cells.length && !next[0].endsWith('"')));
  });
}
