import { statSync } from "node:fs";
import { hostname } from "node:os";
import { isAbsolute, join } from "node:path";
import { readJson } from "treadle/data";
import { kindOf, namesIn, type RunFolder } from "./find-runs.js";
import { readLines } from "./read-lines.js";
import { type Metrics, readMetrics } from "./read-metrics.js";
import type { RunData } from "./report-data.js";

type Json = Record<string, unknown>;

/** All that a run folder says. Any of its files may be missing, damaged or half written. */
export interface Run extends Metrics, Pick<RunData, "name" | "status" | "totalSteps"> {
  config?: Json;
  /** The `best` of `checkpoints/index.json`. */
  best: Json[];
}

const MOST_JSON_BYTES = 16 * 2 ** 20;
/** A trainer touches its lock every 2 s, except while a step runs. */
const SILENCE_MS = 60_000;

/** The records in a value that should be one, or a list of them. */
export function recordsIn(value: unknown): Json[] {
  return [value].flat().filter((item): item is Json => typeof item === "object" && item !== null);
}

function readRecord(path: string, notes: string[]): Json | undefined {
  try {
    return kindOf(path) === "file" ? recordsIn(readJson(path, { maxBytes: MOST_JSON_BYTES }))[0] : undefined;
  } catch (error) {
    notes.push((error as Error).message);
    return undefined;
  }
}

/** The planned length, and the steps from which the logged part of the run was resumed. */
function readLog(path: string, notes: string[]): { totalSteps?: number; resumeSteps: number[] } {
  let totalSteps: number | undefined;
  let resumeSteps: number[] = [];
  let resumed = false;
  try {
    for (const line of kindOf(path) === "file" ? readLines(path) : []) {
      const [, from] = /^\S+ Resumed from .* at step (\d+)\./.exec(line) ?? [];
      if (from) resumeSteps = [...resumeSteps.filter((step) => step < Number(from)), Number(from)];
      if (from) resumed = true;
      const start = /^\S+ Training [\d,]+ parameters(?: for ([\d,]+) steps?)?/.exec(line);
      if (!start) continue;
      totalSteps = start[1] ? Number(start[1].replaceAll(",", "")) : undefined;
      if (!resumed) resumeSteps = [];
      resumed = false;
    }
  } catch (error) {
    notes.push((error as Error).message);
  }
  return { totalSteps, resumeSteps };
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** A lock is named `.lock.<host>.<machine>.<pid>...`. A killed run leaves its lock behind. */
function isRunning(folder: string): boolean {
  return namesIn(folder).some((name) => {
    const [, host, pid] = /^\.lock\.([\w-]*)\.\w+\.([1-9]\d{0,8})\./.exec(name) ?? [];
    const touched = pid && statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs;
    if (!touched || Date.now() - touched > SILENCE_MS) return false;
    return host !== hostname().replace(/[^\w-]/g, "_") || isAlive(Number(pid));
  });
}

function findMetrics(folder: string, config: Json | undefined): string | undefined {
  const chosen = (type: string): unknown[] => recordsIn(config?.writers).map((each) => each.type === type && each.path);
  return ["metrics.jsonl", ...chosen("JsonLines"), "metrics.csv", ...chosen("Csv")]
    .filter((name): name is string => typeof name === "string")
    .map((name) => (isAbsolute(name) ? name : join(folder, name)))
    .find((path) => kindOf(path) === "file");
}

/** Reads a run folder, and neither writes to it nor takes its lock. */
export function readRun({ path, name }: RunFolder): Run {
  const notes: string[] = [];
  // Asked first: a run that ends while it is read is then read once more by `--watch`.
  const running = isRunning(path);
  const config = readRecord(join(path, "config.json"), notes);
  const index = readRecord(join(path, "checkpoints", "index.json"), notes);
  const { totalSteps, resumeSteps } = readLog(join(path, "train.log"), notes);
  const source = findMetrics(path, config);
  const metrics = readMetrics(source, resumeSteps);
  notes.push(...metrics.notes);
  if (!source) notes.push(`${path} has no metrics.jsonl. For curves, keep JsonLines or Csv among the run's writers.`);
  const step = Math.max(metrics.step, source ? 0 : Number(recordsIn(index?.checkpoints)[0]?.step) || 0);
  const ended = totalSteps === undefined ? undefined : step >= totalSteps ? "finished" : "stopped";
  const byEpochs = totalSteps && config?.steps === undefined && Number(config?.epochs) > 0;
  return {
    ...metrics,
    name,
    step,
    status: running ? "running" : ended,
    totalSteps,
    stepsPerEpoch: byEpochs ? totalSteps / Number(config?.epochs) : metrics.stepsPerEpoch,
    config,
    best: recordsIn(index?.best),
    // The page may be passed on, and need not say where the run lies.
    notes: notes.map((note) => note.replace(join(path, "/"), "").replace(`${path} has`, "It has")),
  };
}
