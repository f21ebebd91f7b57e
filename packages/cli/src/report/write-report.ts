import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { PALETTE, writeRunsCsv } from "treadle/media";
import { MOST_POINTS } from "./curve.js";
import { findRuns } from "./find-runs.js";
import { type Run, readRun } from "./read-run.js";
import type { ReportData } from "./report-data.js";
import { chooseScores, scoreOf } from "./scores.js";
import { compareSettings } from "./settings.js";

/** All the curves share this many points, which keeps the page to a few megabytes. */
const POINT_BUDGET = 300_000;

function describe(runs: readonly Run[]): Pick<ReportData, "runs" | "scores" | "settings"> {
  const scores = chooseScores(runs);
  const curves = runs.reduce((sum, run) => sum + run.curves.size, 0);
  const points = Math.min(MOST_POINTS, Math.max(64, POINT_BUDGET / curves));
  return {
    scores,
    settings: compareSettings(runs.map(({ config }) => config)),
    runs: runs.map((run, at) => ({
      name: run.name,
      color: PALETTE[at % PALETTE.length],
      status: run.status,
      step: run.step,
      totalSteps: run.totalSteps,
      stepsPerEpoch: run.stepsPerEpoch,
      resumes: run.time.resumes,
      curves: [...run.curves].map(([name, curve]) => [name, curve.summarize(points)]),
      scores: scores.map((score) => scoreOf(run, score)),
      bestCheckpoint: run.best[0] && String(run.best[0].file),
      spent: run.time.spent,
      clock: run.time.clock,
      notes: run.notes,
    })),
  };
}

/** Reads the runs at or below `paths`. */
export function gatherReport(paths: readonly string[], title?: string): ReportData {
  const runs = findRuns(paths).map(readRun);
  return {
    title: title ?? (runs.length === 1 ? runs[0].name : `${runs.length} runs`),
    writtenAt: new Date().toISOString(),
    ...describe(runs),
  };
}

/** The users' words enter the page as JSON alone, and its policy lets it run and load nothing but our script and style. */
function renderPage(report: ReportData): string {
  const [script, style] = ["./report-page.js", "./report-style.css"].map((name) =>
    readFileSync(new URL(name, import.meta.url), "utf8"),
  );
  const hash = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; script-src ${hash(script)}; style-src ${hash(style)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Treadle report</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body>
<noscript>This report draws itself with JavaScript. It needs no network.</noscript>
<script type="application/json" id="data">${JSON.stringify(report).replaceAll("<", "\\u003c")}</script>
<script>${script}</script>
</html>
`;
}

/** Replaces the page in one move, so that a browser never loads half of one. */
export function writePage(path: string, report: ReportData): void {
  const partial = `${path}.${process.pid}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  try {
    writeFileSync(partial, renderPage(report));
    renameSync(partial, path);
  } finally {
    rmSync(partial, { force: true });
  }
}

/** A row for each run: its scores, its times, and the settings in which the runs differ. */
export function writeSummary(path: string, { runs, scores, settings }: ReportData): Promise<void> {
  const differing = settings.filter(({ values }) => new Set(values).size > 1);
  const typed = (text: string | null): unknown => (String(Number(text)) === text ? Number(text) : text);
  const rows = runs.map((run, at) => ({
    name: run.name,
    status: run.status,
    steps: run.step,
    ...Object.fromEntries([
      ...scores.flatMap(({ name, mode }, column) => [
        [`${name} (${mode})`, run.scores[column]?.[1]],
        [`${name} (step)`, run.scores[column]?.[0]],
      ]),
      ...Object.entries(run.spent ?? {}).map(([part, seconds]) => [`seconds/${part}`, Number(seconds.toFixed(3))]),
      ...differing.map((setting) => [`config.${setting.path}`, typed(setting.values[at])]),
    ]),
  }));
  return writeRunsCsv(path, rows);
}
