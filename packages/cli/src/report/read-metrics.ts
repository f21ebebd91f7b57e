import { readTable } from "treadle/data";
import { Curve } from "./curve.js";
import { readLines } from "./read-lines.js";
import { SPENT_NAMES, TimeLedger } from "./time-ledger.js";

type Row = Record<string, unknown>;

/** What a run has logged. */
export interface Metrics {
  curves: Map<string, Curve>;
  time: TimeLedger;
  step: number;
  /** Known once a second epoch has begun. */
  stepsPerEpoch?: number;
  notes: string[];
}

const MOST_CURVES = 500;
const MOST_NAME_LENGTH = 200;
const NON_FINITE = /^-?Infinity$|^NaN$/;
/** Not drawn: they are the axes, or are shown as totals. */
const UNDRAWN = ["step", "epoch", "time/eta", ...SPENT_NAMES];

function parseRow(line: string): Row | undefined {
  try {
    return JSON.parse(line);
  } catch {
    // Python writes NaN and Infinity bare.
    const quoted = line.replace(/: ?(NaN|-?Infinity)(?=[,}])/g, ':"$1"');
    return quoted === line ? undefined : parseRow(quoted);
  }
}

function* jsonRows(path: string, notes: string[]): Generator<Row> {
  let [number, unread, firstUnread, lastUnread] = [0, 0, 0, 0];
  for (const line of readLines(path)) {
    number++;
    const text = line.trim();
    if (text === "") continue;
    const row = text.startsWith("{") ? parseRow(text) : undefined;
    if (row && Number.isFinite(row.step)) yield row;
    else [unread, firstUnread, lastUnread] = [unread + 1, firstUnread || number, number];
  }
  // A last line with no line break is one that the run is still writing.
  if (lastUnread === number) unread--;
  if (unread > 0) {
    const which = unread === 1 ? `Line ${firstUnread} is` : `${unread} lines, from line ${firstUnread} on, are`;
    notes.push(`${path}: ${which} left out; expected a JSON object with a "step", of at most 1 MiB.`);
  }
}

function* csvRows(path: string): Generator<Row> {
  const table = readTable(path, { columns: ["step"] });
  const columns = table.columns.map((name) => {
    const cells = table.texts(name);
    const values = cells.some((cell) => /Infinity$/.test(cell))
      ? cells.map(Number)
      : table.numbers(name, { missing: Number.NaN });
    return { name: table.indexOf("step") === table.indexOf(name) ? "step" : name.replace(/^'/, ""), cells, values };
  });
  for (const at of table.rows.keys()) {
    const row = Object.fromEntries(
      columns.filter(({ cells }) => cells[at]).map(({ name, values }) => [name, values[at]]),
    );
    if (Number.isFinite(row.step)) yield row;
  }
}

/** Reads what the `JsonLines` or the `Csv` writer wrote. What cannot be read is left out, with a note. */
export function readMetrics(path: string | undefined, resumeSteps: readonly number[]): Metrics {
  const metrics: Metrics = { curves: new Map(), time: new TimeLedger(resumeSteps), step: 0, notes: [] };
  if (path === undefined) return metrics;
  const { curves, notes, time } = metrics;
  const targets = new Map<string, Curve | null>(UNDRAWN.map((name) => [name, null]));
  let [epoch, crowded, wentBack] = [0, false, 0];
  const open = (name: string): Curve | null => {
    if (curves.size === MOST_CURVES || name.length > MOST_NAME_LENGTH) {
      crowded = true;
      return null;
    }
    const curve = new Curve();
    curves.set(name, curve);
    targets.set(name, curve);
    return curve;
  };
  try {
    for (const row of /\.csv$/i.test(path) ? csvRows(path) : jsonRows(path, notes)) {
      const step = row.step as number;
      if (typeof row.epoch === "number" && row.epoch > epoch) {
        epoch = row.epoch;
        // The row before is the last of the epoch before. Where an epoch is one row long, it may be this one.
        metrics.stepsPerEpoch ??= metrics.step / epoch || undefined;
      }
      if (step < metrics.step) wentBack++;
      metrics.step = step;
      time.add(step, row);
      for (const name in row) {
        const value = row[name];
        if (typeof value !== "number" && !(typeof value === "string" && NON_FINITE.test(value))) continue;
        const target = targets.get(name);
        (target === undefined ? open(name) : target)?.add(step, Number(value));
      }
    }
  } catch (error) {
    notes.push((error as Error).message);
  }
  if (crowded)
    notes.push(`Only the first ${MOST_CURVES} scalars, with names of up to ${MOST_NAME_LENGTH} characters, are shown.`);
  if (wentBack > 0) notes.push(`${path}: the steps go back ${wentBack} time(s). Later lines replace earlier ones.`);
  return metrics;
}
