import { statSync } from "node:fs";
import { basename, dirname, extname, relative, resolve } from "node:path";
import { ConfigError } from "treadle/core";
import { readTable, type TableRow } from "treadle/data";
import { listImages } from "treadle/media";

/** One row of a label file. */
export interface LabelledWord {
  /** The image's path. When it was not found, the name as written, from the label file's folder. */
  image: string;
  /** The label as written. */
  text: string;
  /** The label file, and the line in it. */
  file: string;
  line: number;
  /** The row's `split` cell, if the file has such a column. */
  split?: string;
  /** Why the image cannot be found. */
  problem?: string;
}

export interface LabelFileOptions {
  /** Where images are looked for, in order. */
  folders: readonly string[];
  labelColumn?: string | number;
}

const IMAGE_NAME = /\.(png|jpe?g|webp|tiff?|gif|avif|bmp)$/i;
const NAME_THEN_LABEL = /^(.+?\.(?:png|jpe?g|webp|tiff?|gif|avif|bmp))(?:\s+(.*))?$/i;
const LABEL_HEADER = /^(labels?|texts?|gt|groundtruth|words?|transcript(ion)?|truth|target|identity)$/;
const SPLIT_HEADER = /^(split|set|subset|partition)$/;
const SEARCHED_ROWS = 100;

const plain = (name: string): string => name.toLowerCase().replace(/[\s_#-]+/g, "");

/** Reads a table of images and labels, with or without a header, in either order of columns. */
export async function readLabelFile(file: string, options: LabelFileOptions): Promise<LabelledWord[]> {
  const rows = readRows(file);
  const locate = imageLocator([...new Set(options.folders.map((folder) => resolve(folder)))]);
  const { column: imageAt, first } = await findImageColumn(rows.slice(0, SEARCHED_ROWS), locate, file);
  // Titles may lie above the header, but fill fewer cells.
  const header = rows.slice(0, first).findLast(({ cells }) => cells.filter(Boolean).length > 1)?.cells;
  const body = rows.slice(first).filter(({ cells }) => !header?.every((name, at) => name === cells[at]));
  const splitAt = header?.findIndex((name) => SPLIT_HEADER.test(plain(name))) ?? -1;
  const others = [...rows[first].cells.keys()].filter((at) => at !== imageAt && at !== splitAt);
  const labelAt = findLabelColumn({ others, header, body, file }, options.labelColumn);
  const words: LabelledWord[] = [];
  for (const { line, cells } of body) {
    const name = cells[imageAt];
    const found = await locate(name);
    const problem = found.length === 0 ? `there is no image "${name}"` : `"${name}" could be ${found.join(" or ")}`;
    words.push({
      image: found[0] ?? resolve(dirname(file), name),
      // Spreadsheets are told to keep the zeros of 007 by writing it as a formula.
      text: /^="(.*)"$/.exec(cells[labelAt])?.[1] ?? cells[labelAt],
      file,
      line,
      ...(splitAt >= 0 && { split: cells[splitAt] }),
      ...(found.length !== 1 && { problem }),
    });
  }
  return words;
}

function readRows(file: string): readonly TableRow[] {
  const { rows, columns } = readTable(file, { header: false });
  if (columns.length > 1) return rows;
  // Some data sets put only a space between the name and the label.
  return rows.map(({ line, cells: [whole] }) => {
    const [, name = whole, label = ""] = NAME_THEN_LABEL.exec(whole.slice(0, 4096)) ?? [];
    return { line, cells: [name, label] };
  });
}

type Locator = (name: string) => Promise<readonly string[]>;

/** The column with the most names of images, and the first row that has one. */
async function findImageColumn(
  rows: readonly TableRow[],
  locate: Locator,
  file: string,
): Promise<{ column: number; first: number }> {
  const byExtension = rows.some(({ cells }) => cells.some((cell) => IMAGE_NAME.test(cell)));
  let best = { column: -1, first: 0, count: 0 };
  for (const column of rows[0]?.cells.keys() ?? []) {
    const hits: boolean[] = [];
    for (const { cells } of rows) {
      hits.push(byExtension ? IMAGE_NAME.test(cells[column]) : (await locate(cells[column])).length > 0);
    }
    const count = hits.filter(Boolean).length;
    if (count > best.count) best = { column, first: hits.indexOf(true), count };
  }
  if (best.count > 0) return best;
  throw new ConfigError(`${file}: expected rows of an image's file name and its label; no column names images.`);
}

function findLabelColumn(
  table: { others: number[]; header: string[] | undefined; body: readonly TableRow[]; file: string },
  given: string | number | undefined,
): number {
  const { others, header, body, file } = table;
  const isNamed = (at: number): boolean => {
    if (typeof given === "number") return at === given - 1;
    const name = plain(header?.[at] ?? "");
    return given === undefined ? LABEL_HEADER.test(name) : name === plain(given);
  };
  const countsRows = (at: number): boolean =>
    body.every(({ cells }, row) => cells[at] === String(Number(body[0].cells[at]) + row));
  const named = others.filter(isNamed);
  const unnamed = others.length > 1 ? others.filter((at) => !countsRows(at)) : others;
  const candidates = named.length > 0 || given !== undefined ? named : unnamed;
  if (candidates.length === 1) return candidates[0];
  const choices = others.map((at) => (header?.[at] ? `"${header[at]}"` : at + 1)).join(", ");
  throw new ConfigError(
    `${file}: cannot tell which column holds the labels. Head it "label", or set labelColumn to one of ${choices}.`,
  );
}

/** Finds an image by its path; failing that, in any subfolder, letter case or (if it names none) format. */
function imageLocator(folders: readonly string[]): Locator {
  const indices = new Map<string, Map<string, string[]>>();
  return async (written) => {
    const name = written.replaceAll("\\", "/");
    if (name === "" || name.includes("\0")) return [];
    const direct = folders.map((folder) => resolve(folder, name)).find(isFile);
    if (direct) return [direct];
    const parts = fold(name).split("/");
    for (const folder of folders) {
      const index = indices.get(folder) ?? (await indexImages(folder));
      indices.set(folder, index);
      let found = index.get(parts[parts.length - 1]) ?? [];
      // Among namesakes, the folders in the written path decide.
      for (let depth = 2; depth <= parts.length && found.length > 1; depth++) {
        const folderAt = (path: string): string | undefined => fold(relative(folder, path)).split(/[\\/]/).at(-depth);
        const closer = found.filter((path) => folderAt(path) === parts.at(-depth));
        if (closer.length > 0) found = closer;
      }
      // A path into a folder that is here means that folder: its namesake elsewhere is another picture.
      const parent = resolve(folder, dirname(name));
      if (parts.length > 1 && parent !== folder && isFolder(parent))
        found = found.filter((path) => dirname(path) === parent);
      if (found.length > 0) return found.slice(0, 2);
    }
    return [];
  };
}

const fold = (name: string): string => name.normalize("NFC").toLowerCase();

async function indexImages(folder: string): Promise<Map<string, string[]>> {
  const index = new Map<string, string[]>();
  for (const path of await listImages(folder, { recursive: true })) {
    for (const key of [basename(path), basename(path, extname(path))].map(fold)) {
      index.get(key)?.push(path) ?? index.set(key, [path]);
    }
  }
  return index;
}

function kindOf(path: string): ReturnType<typeof statSync> {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export const isFile = (path: string): boolean => kindOf(path)?.isFile() ?? false;
export const isFolder = (path: string): boolean => kindOf(path)?.isDirectory() ?? false;
