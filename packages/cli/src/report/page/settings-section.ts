import type { ReportData, RunData } from "../report-data.js";
import { button, html, runLabel, table } from "./dom.js";
import type { Update, View } from "./view.js";

const MOST_SHOWN_LENGTH = 300;

/** The settings in which the shown runs differ, or all of them. */
export function settingsSection(report: ReportData, shown: readonly RunData[], view: View, update: Update): Node[] {
  // A run with no config would differ in everything.
  const places = shown
    .map((run) => report.runs.indexOf(run))
    .filter((at) => report.settings.some(({ values }) => values[at] !== null));
  const settings = report.settings
    .map(({ path, values }) => ({ path, values: places.map((at) => values[at]) }))
    .filter(({ values }) => values.some((value) => value !== null));
  const compares = places.length > 1;
  const differing = settings.filter(({ values }) => new Set(values).size > 1);
  const listed = view.allSettings || !compares ? settings : differing;

  const rows = listed.map(({ path, values }) => {
    const cells = values.map((value) => {
      if (value === null) return html("td", { class: "quiet", title: "Not set" }, "–");
      const isUsual =
        values.filter((other) => other === value).length * 2 > values.filter((other) => other !== null).length;
      const text = value.length > MOST_SHOWN_LENGTH ? `${value.slice(0, MOST_SHOWN_LENGTH)}…` : value;
      return html("td", {}, html("span", { class: !isUsual && "differs" }, text));
    });
    return html("tr", {}, html("th", { scope: "row" }, path), ...cells);
  });
  const head = [html("th", {}, "Setting"), ...places.map((at) => html("th", {}, runLabel(report.runs[at])))];
  const toggle = button(
    `All ${settings.length} settings`,
    { id: "all-settings", "aria-pressed": String(view.allSettings) },
    () => update({ allSettings: !view.allSettings }),
  );
  const nothing = compares ? "These runs have the same settings." : "No shown run has a config.json.";
  return [
    html("div", { class: "heading" }, html("h2", {}, compares ? "What differs" : "Settings"), compares && toggle),
    rows.length > 0
      ? html("div", { class: "card settings" }, table(head, rows))
      : html("p", { class: "card quiet" }, nothing),
  ];
}
