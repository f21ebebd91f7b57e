import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ConfigError } from "treadle/core";
import { readTable, readText } from "treadle/data";
import { type RunScores, runsPlot, writePlot, writeRunsCsv } from "treadle/media";

const SCORES = ["MAE", "RMSE", "NAE"];
const MOST_LINE_LENGTH = 100_000;
const MOST_BRACKETS = 1000;

/** Python's `json.dumps` writes NaN and Infinity bare, which JSON lacks; they become null. */
function parseLine(line: string): unknown {
  try {
    return JSON.parse(line.replace(/"(?:[^"\\]|\\.)*"?|(NaN|-?Infinity)/g, (text, bare) => (bare ? "null" : text)));
  } catch {
    return undefined;
  }
}

function lastRecord(path: string): object | undefined {
  const lines = readText(path).split("\n");
  const at = lines.findLastIndex((line) => line.trim() !== "");
  if (at < 0) return undefined;
  const [line, where] = [lines[at], `${path}, line ${at + 1}`];
  if (line.length > MOST_LINE_LENGTH || line.split(/[[{]/).length > MOST_BRACKETS + 1) {
    throw new ConfigError(`${where}: over the limit of ${MOST_LINE_LENGTH} characters or ${MOST_BRACKETS} brackets.`);
  }
  const record = parseLine(line);
  if (typeof record === "object" && record !== null && !Array.isArray(record)) return record;
  throw new ConfigError(
    `${where}: expected a JSON object such as {"MAE": 12.5}; got ${JSON.stringify(line.slice(0, 60))}. ` +
      "Remove the line, or run that test again.",
  );
}

/**
 * Collects the last result in the `log.txt` of each direct subfolder into `logs.csv`, and gives the rows, sorted by
 * `name`, the subfolder's. A log with no line yet gives a row with only its name.
 */
export async function logTestResults(folder: string): Promise<RunScores[]> {
  let names: string[];
  try {
    names = readdirSync(folder).sort();
  } catch (cause) {
    throw new ConfigError(`${folder}: expected a folder with a subfolder for each test run.`, { cause });
  }
  const runs = names
    .filter((name) => existsSync(join(folder, name, "log.txt")))
    .map((name) => ({ ...lastRecord(join(folder, name, "log.txt")), name }));
  await writeRunsCsv(join(folder, "logs.csv"), runs);
  return runs;
}

/** Draws MAE, RMSE and NAE of a folder's `logs.csv` against the runs' names, as `plot.jpeg` and `plot.html` beside it. */
export async function plotTestResults(folder: string): Promise<void> {
  const table = readTable(join(folder, "logs.csv"), { columns: ["name"] });
  const scores = SCORES.filter((score) => table.indexOf(score) >= 0);
  const columns = scores.map((score) => table.numbers(score, { missing: Number.NaN }));
  if (!columns.some((values) => values.some((value) => value > 0))) {
    throw new ConfigError(`${table.path}: nothing to plot; no row has a value above 0 under ${SCORES.join(", ")}.`);
  }
  const runs = table.texts("name").map((name, row) => ({
    ...Object.fromEntries(scores.map((score, at) => [score, columns[at][row]])),
    // Undoes the apostrophe that keeps a name like a formula text.
    name: name.replace(/^'(?=['=+\-@\s＝＋－＠])/, ""),
  }));
  // A row with no figure is a run with no result yet, or a line of units.
  const scored = runs.filter((_, row) => columns.some((values) => !Number.isNaN(values[row])));
  const plot = { ...runsPlot(scored, { scores }), title: "Test results" };
  await writePlot(join(folder, "plot.jpeg"), plot, { scale: 4 });
  await writePlot(join(folder, "plot.html"), plot);
}
