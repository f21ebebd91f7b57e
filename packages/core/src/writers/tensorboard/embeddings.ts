import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LogEmbedding } from "../../storage/writer.js";
import { replaceFile } from "../output-path.js";

const OURS = /^step-(\d+)-[\w-]*-[0-9a-f]{8}$/;

/** The projector reads no events: each embedding is a folder of tables, listed in `projector_config.pbtxt`. */
export function writeEmbedding(root: string, name: string, step: number, { data, shape, labels }: LogEmbedding): void {
  const [points, dimensions] = shape;
  if (points * dimensions === 0) return;
  // The hash keeps apart names that differ only in case, or in what a file name cannot hold.
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 8);
  const folder = `embeddings/step-${step}-${name.replace(/[^\w-]+/g, "_").slice(0, 60)}-${hash}`;
  mkdirSync(join(root, folder), { recursive: true });

  const row = (point: number): string =>
    Array.from(data.subarray(point * dimensions, (point + 1) * dimensions), (x) => Number(x.toPrecision(9))).join("\t");
  const writeLines = (file: string, lines: string[]): void =>
    writeFileSync(join(root, folder, file), `${lines.join("\n")}\n`);
  writeLines(
    "tensors.tsv",
    Array.from({ length: points }, (_, point) => row(point)),
  );
  // The projector passes over a blank line, which would move every later label to the wrong point.
  const names = labels && Array.from(labels, (label) => oneLine(String(label)).trim() || "(empty)");
  if (names) writeLines("metadata.tsv", names);

  const fields = [
    `tensor_name: ${JSON.stringify(`${oneLine(name)}:${step}`)}`,
    `tensor_path: "${folder}/tensors.tsv"`,
    ...(names ? [`metadata_path: "${folder}/metadata.tsv"`] : []),
  ];
  replaceFile(join(root, folder, "entry.pbtxt"), `embeddings { ${fields.join(" ")} }\n`);
  writeIndex(root, listEmbeddings(root));
}

/** Removes the embeddings of steps after `step`; at 0, all of them. */
export function cutEmbeddings(root: string, step: number): void {
  const all = listEmbeddings(root);
  const kept = all.filter((each) => step > 0 && each.step <= step);
  if (kept.length === all.length) return;
  writeIndex(root, kept);
  for (const each of all) if (!kept.includes(each)) rmSync(each.folder, { recursive: true });
}

interface Stored {
  folder: string;
  step: number;
}

function listEmbeddings(root: string): Stored[] {
  const parent = join(root, "embeddings");
  return (existsSync(parent) ? readdirSync(parent).sort() : [])
    .filter((name) => OURS.test(name))
    .map((name) => ({ folder: join(parent, name), step: Number(name.split("-")[1]) }))
    .sort((a, b) => a.step - b.step);
}

function writeIndex(root: string, embeddings: Stored[]): void {
  const entries = embeddings.map(({ folder }) => join(folder, "entry.pbtxt")).filter((path) => existsSync(path));
  const index = join(root, "projector_config.pbtxt");
  if (entries.length === 0) rmSync(index, { force: true });
  else replaceFile(index, entries.map((path) => readFileSync(path, "utf8")).join(""));
}

function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Cs}\u2028\u2029]/gu, " ");
}
