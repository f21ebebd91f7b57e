import type { ReportData, RunData } from "../report-data.js";
import { button, html, runLabel, table } from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import { toggled, type Update, type View } from "./view.js";

const MODES = { min: "lowest", max: "highest", last: "last" };

function progress({ step, totalSteps, resumes }: RunData): HTMLElement {
  const planned = totalSteps !== undefined && totalSteps > step && ` of ${formatCount(totalSteps)}`;
  const resumed = resumes > 0 && html("small", {}, resumes === 1 ? "resumed once" : `resumed ${resumes} times`);
  return html("td", { class: "number" }, formatCount(step), planned, resumed);
}

/** A row for each run, which also chooses the runs that the rest of the page shows. */
export function scoresSection({ runs, scores }: ReportData, view: View, update: Update): Node[] {
  // Lower is better in each of these, and a run with no score comes last.
  const costs = scores.map(({ mode }, column) => (run: RunData): number => {
    const value = run.scores[column]?.[1];
    return value === undefined ? Number.MAX_VALUE : mode === "max" ? -value : value;
  });
  const lowest = costs.map((cost) => Math.min(...runs.map(cost)));
  const contested = scores.map((_, column) => runs.filter((run) => run.scores[column]).length > 1);
  const order = costs[scores.findIndex(({ name }) => name === view.sortBy)];
  const withCheckpoints = runs.some(({ bestCheckpoint }) => bestCheckpoint);
  const tick = (id: string, label: string, checked: boolean, hidden: string[]): HTMLElement => {
    const box = html("input", { type: "checkbox", id, checked, "aria-label": label });
    box.onchange = () => update({ hidden });
    return box;
  };

  const rows = (order ? runs.toSorted((a, b) => order(a) - order(b)) : runs).map((run) => {
    const shown = !view.hidden.includes(run.name);
    const box = tick(`show:${run.name}`, `Show ${run.name}`, shown, toggled(view.hidden, run.name));
    const cells = run.scores.map((score, column) => {
      if (!score) return html("td", { class: "number quiet" }, "–");
      const wins = contested[column] && scores[column].mode !== "last" && costs[column](run) === lowest[column];
      const value = html("span", { class: wins && "best", title: score[1] }, formatValue(score[1]));
      return html("td", { class: "number" }, value, html("small", {}, `at ${formatCount(score[0])}`));
    });
    return html(
      "tr",
      { class: !shown && "off" },
      html("th", { scope: "row" }, html("label", {}, box, runLabel(run))),
      html("td", {}, run.status && html("span", { class: `status ${run.status}` }, run.status)),
      progress(run),
      ...cells,
      withCheckpoints && html("td", { class: "file" }, run.bestCheckpoint ?? "–"),
    );
  });

  const all = runs.every(({ name }) => !view.hidden.includes(name));
  const head = [
    html(
      "th",
      {},
      html("label", {}, tick("show", "Show all runs", all, all ? runs.map(({ name }) => name) : []), "Run"),
    ),
    html("th", {}, "Status"),
    html("th", { class: "number" }, "Steps"),
    ...scores.map(({ name, mode }) => {
      const sorts = view.sortBy === name;
      const attributes = { id: `sort:${name}`, "aria-pressed": String(sorts), title: "Sort by this score" };
      const sort = button(name, attributes, () => update({ sortBy: sorts ? undefined : name }));
      return html("th", { class: "number" }, sort, html("small", {}, MODES[mode]));
    }),
    ...(withCheckpoints ? [html("th", { class: "file" }, "Best checkpoint")] : []),
  ];
  const notes = runs.flatMap((run) => run.notes.map((note) => html("p", { class: "note" }, runLabel(run), note)));
  return [
    html("div", { class: "heading" }, html("h2", {}, "Best scores")),
    html("div", { class: "card" }, table(head, rows)),
    ...notes,
  ];
}
