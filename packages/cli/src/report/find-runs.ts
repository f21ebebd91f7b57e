import { readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { ConfigError } from "treadle/core";

/** A run's folder, and the shortest end of its path that tells it from the others. */
export interface RunFolder {
  path: string;
  name: string;
}

const MOST_RUNS = 200;
const MOST_DEPTH = 4;
const MOST_FOLDERS = 20_000;
const SIGNS = ["metrics.jsonl", "metrics.csv", "train.log", "checkpoints/index.json"];

/** A file's kind, through links; nothing for one that is missing or cannot be reached. */
export function kindOf(path: string): "file" | "folder" | undefined {
  try {
    const stats = statSync(path);
    return stats.isFile() ? "file" : stats.isDirectory() ? "folder" : undefined;
  } catch {
    return undefined;
  }
}

/** The names in a folder; none if it cannot be listed. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort(new Intl.Collator("en", { numeric: true }).compare);
  } catch {
    return [];
  }
}

function search(given: string): string[] {
  const kind = kindOf(given);
  if (!kind) throw new ConfigError(`${given}: there is no such folder. Name a trainer's runDir, or a folder of them.`);
  if (kind === "file" && ![...SIGNS, "config.json"].includes(basename(given))) {
    throw new ConfigError(`${given}: expected a run folder; it is a file. Name the trainer's runDir.`);
  }
  const found: string[] = [];
  const seen = new Set<string>();
  const visit = (folder: string, depth: number): void => {
    const real = realpathSync(folder);
    if (seen.has(real)) return;
    if (seen.add(real).size > MOST_FOLDERS) {
      throw new ConfigError(`${given} holds over ${MOST_FOLDERS} folders. Name one that lies nearer to the runs.`);
    }
    if (SIGNS.some((sign) => kindOf(join(folder, sign)) === "file")) found.push(folder);
    if (depth === MOST_DEPTH) return;
    for (const name of namesIn(folder).filter((each) => !/^\.|^node_modules$/.test(each))) {
      if (kindOf(join(folder, name)) === "folder") visit(join(folder, name), depth + 1);
    }
  };
  if (kind === "file") visit(dirname(given), MOST_DEPTH);
  else visit(given, 0);
  if (found.length > 0) return found;
  // A run that is only just starting has nothing else yet.
  if (kindOf(join(given, "config.json")) === "file") return [given];
  throw new ConfigError(
    `${given}: no run is in it, or up to ${MOST_DEPTH} folders below. A run folder has ${SIGNS[0]} or ${SIGNS[2]}.`,
  );
}

/** The run folders at or below the given paths, each once. */
export function findRuns(given: readonly string[]): RunFolder[] {
  // A shell's `runs/*` also names the files that lie beside the runs, such as an earlier report.
  const isStray = (path: string): boolean =>
    kindOf(path) === "file" && ![...SIGNS, "config.json"].includes(basename(path));
  const wanted = given.every(isStray) ? given : given.filter((path) => !isStray(path));
  const byRealPath = new Map<string, string>();
  for (const path of wanted.flatMap(search))
    if (!byRealPath.has(realpathSync(path))) byRealPath.set(realpathSync(path), path);
  const paths = [...byRealPath.values()];
  if (paths.length > MOST_RUNS) {
    throw new ConfigError(`A report holds ${MOST_RUNS} runs at most; found ${paths.length}. Name fewer.`);
  }
  const parts = paths.map((path) => resolve(path).split(sep));
  // From where the paths part: "a/seed-1" and "b/seed-2" keep the folder that says what they are.
  let shared = 0;
  while (parts.every((each) => shared < each.length - 1 && each[shared] === parts[0][shared])) shared++;
  const ending = (length: number): string[] =>
    parts.map((each) => each.slice(Math.max(shared, each.length - length)).join("/"));
  let length = 2;
  while (new Set(ending(length)).size < paths.length) length++;
  const names = ending(length);
  return paths.map((path, at) => ({ path, name: names[at] }));
}
