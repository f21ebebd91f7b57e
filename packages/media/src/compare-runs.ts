import type { Plot } from "./plot.js";
import { writeCsv } from "./write-csv.js";

/** A run's name and its figures. */
export type RunScores = { readonly name: string } & Readonly<Record<string, unknown>>;

/** Options of {@link runsPlot}. */
export interface RunsPlotOptions {
  /** The figures to draw, a line each. By default all that are numbers. */
  scores?: readonly string[];
  /** A logarithmic y axis, which leaves out values of 0 or less. True by default. */
  log?: boolean;
}

function byName(runs: readonly RunScores[]): RunScores[] {
  return runs.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
}

/** Writes a row for each run, sorted by name: `name`, then the other keys in first-seen order. No runs give a header. */
export function writeRunsCsv(path: string, runs: readonly RunScores[]): Promise<void> {
  return writeCsv(path, byName(runs), { columns: ["name"] });
}

/** A plot of each score against the runs' names, sorted by name, for `writePlot`. */
export function runsPlot(runs: readonly RunScores[], options: RunsPlotOptions = {}): Plot {
  const sorted = byName(runs);
  const numeric = sorted.flatMap((run) => Object.keys(run).filter((key) => typeof run[key] === "number"));
  const { scores = [...new Set(numeric)], log = true } = options;
  if (!scores.some((score) => numeric.includes(score))) {
    const wanted = scores.length > 0 ? ` for ${scores.join(", ")}` : "";
    throw new RangeError(`There is nothing to plot: none of the ${runs.length} runs has a number${wanted}.`);
  }
  const x = sorted.map(({ name }) => String(name));
  return {
    series: scores.map((name) => {
      const y = sorted.map((run) => (typeof run[name] === "number" ? run[name] : Number.NaN));
      return { name, x, y, style: "both" };
    }),
    x: { title: "Run" },
    y: { log },
  };
}
