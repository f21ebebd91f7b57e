import type { RunData, TimeSpent } from "../report-data.js";
import { html, runLabel } from "./dom.js";
import { formatSeconds } from "./format.js";

const PARTS: [keyof TimeSpent, string][] = [
  ["step", "Training steps"],
  ["data", "Waiting for data"],
  ["evaluate", "Evaluation"],
  ["hooks", "Hooks"],
];

const ADVICE: Partial<Record<keyof TimeSpent, string>> = {
  data: "Much of it went to waiting for data: try more data.workers.",
  evaluate: "Much of it went to evaluation: try the Evaluator hook's every.",
  hooks: "Much of it went to hooks: the Profiler hook times each one.",
};
/** Advice is given for a part that takes this share of a run of at least that length. */
const [ADVICE_SHARE, ADVICE_SECONDS] = [0.3, 10];

const totalOf = (spent: TimeSpent): number => PARTS.reduce((sum, [part]) => sum + spent[part], 0);

function timeBar(run: RunData, spent: TimeSpent, longest: number): HTMLElement {
  const total = totalOf(spent);
  const pieces = PARTS.map(([part, label]) => {
    const percent = `${Math.round((100 * spent[part]) / total)}%`;
    const piece = html("span", { class: part, title: `${label}: ${formatSeconds(spent[part])} (${percent})` });
    piece.append(spent[part] > 0.08 * longest ? percent : "");
    piece.style.width = `${(100 * spent[part]) / longest}%`;
    return piece;
  });
  const pace = run.step > 0 && ` · ${formatSeconds(spent.step / run.step)} a step`;
  const [costly] = PARTS.find(([part]) => ADVICE[part] && spent[part] > ADVICE_SHARE * total) ?? [];
  return html(
    "div",
    { class: "time" },
    html(
      "p",
      {},
      runLabel(run),
      html("span", {}, html("b", {}, formatSeconds(total)), html("span", { class: "quiet" }, pace)),
    ),
    html("div", { class: "bar" }, ...pieces),
    costly && total >= ADVICE_SECONDS && html("small", {}, ADVICE[costly]),
  );
}

/** A bar for each shown run, all on one scale. */
export function timeSection(runs: readonly RunData[]): Node[] {
  const longest = Math.max(...runs.map(({ spent }) => (spent ? totalOf(spent) : 0)));
  const bars = runs.flatMap((run) => (run.spent ? timeBar(run, run.spent, longest) : []));
  const legend = PARTS.map(([part, label]) => html("span", {}, html("i", { class: `dot ${part}` }), label));
  return [
    html("div", { class: "heading" }, html("h2", {}, "Where the time went")),
    bars.length > 0
      ? html("div", { class: "card times" }, ...bars, html("p", { class: "legend quiet" }, ...legend))
      : html("p", { class: "card quiet" }, "No shown run has logged the Timer hook's totals."),
  ];
}
