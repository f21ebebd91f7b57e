import type { RunData } from "../report-data.js";
import { chart } from "./chart.js";
import { button, html } from "./dom.js";
import { positionsOn, toggled, type Update, type View } from "./view.js";

const MOST_UNFOLDED = 12;
const LEAST_CHART_WIDTH = 340;
const GAP = 12;

/** Losses first; then training, validation, and what has no prefix. */
function rank(name: string): number {
  const group = [/^train\//, /^val\//, /^[^/]*$/].findIndex((pattern) => pattern.test(name));
  return /^(train\/|val\/)?loss$/.test(name) ? group - 3 : group < 0 ? 3 : group;
}

/** The charts that are always drawn, under "", and the rest by their prefix. */
function groupNames(names: string[], leading: string | undefined): Map<string, string[]> {
  const place = (name: string): number => (name === leading ? Math.min(rank(name), -0.5) : rank(name));
  const sorted = names.toSorted((a, b) => place(a) - place(b));
  const usual = sorted.filter((name) => rank(name) < 3);
  const unfolded = (usual.length > 0 ? usual : sorted).slice(0, MOST_UNFOLDED);
  const groups = new Map([["", unfolded]]);
  for (const name of sorted.filter((each) => !unfolded.includes(each))) {
    const prefix = /^[^/]+(?=\/)/.exec(name)?.[0] ?? "other";
    groups.set(prefix, [...(groups.get(prefix) ?? []), name]);
  }
  return groups;
}

/** The charts, for a column `width` pixels wide. That of the `leading` score follows the losses. */
export function charts(
  runs: readonly RunData[],
  { width, leading }: { width: number; leading?: string },
  view: View,
  update: Update,
): Node[] {
  const all = [...new Set(runs.flatMap(({ curves }) => curves.map(([name]) => name)))];
  const names = all.filter((name) => name.toLowerCase().includes(view.filter.trim().toLowerCase()));
  if (names.length === 0) {
    const why =
      runs.length === 0
        ? "No run is ticked."
        : all.length > 0
          ? "No scalar has such a name."
          : "Nothing is logged yet.";
    return [html("p", { class: "card quiet" }, why)];
  }
  const fitting = Math.max(1, Math.min(3, Math.floor((width + GAP) / (LEAST_CHART_WIDTH + GAP))));
  const grid = (group: string[]): HTMLElement => {
    const columns = Math.min(fitting, names.length);
    const each = Math.max(200, (width + GAP) / columns - GAP - 2);
    const element = html("div", { class: "charts" }, ...group.map((name) => chart(name, runs, each, view, update)));
    element.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    return element;
  };
  const [[, unfolded], ...folded] = groupNames(names, leading);
  const toggles = folded.map(([prefix, { length }]) =>
    button(`${prefix} (${length})`, { id: `fold:${prefix}`, "aria-pressed": String(view.open.includes(prefix)) }, () =>
      update({ open: toggled(view.open, prefix) }),
    ),
  );
  const hint = html("span", { class: "hint" }, "Drag across a chart to zoom. Double-click to go back.");
  return [
    grid(unfolded),
    html("p", { class: "more quiet" }, folded.length > 0 && "More charts", ...toggles, hint),
    ...folded.filter(([prefix]) => view.open.includes(prefix)).map(([, group]) => grid(group)),
  ];
}

/** The controls above the charts. They are made once, so that a drag or a word is never interrupted. */
export function chartControls(
  runs: readonly RunData[],
  view: View,
  update: Update,
): { element: HTMLElement; refresh(view: View): void } {
  const smoothing = html("input", {
    type: "range",
    id: "smoothing",
    min: 0,
    max: 0.99,
    step: 0.01,
    value: view.smoothing,
  });
  smoothing.oninput = () => update({ smoothing: smoothing.valueAsNumber });
  const amount = html("output");
  const axes = (["step", "epoch", "time"] as const).map((axis) => {
    const disabled = !runs.some((run) => positionsOn(axis, run));
    return button(axis, { value: axis, disabled }, () => update({ axis, zoom: undefined }));
  });
  const clip = html("input", { type: "checkbox", checked: view.clipOutliers });
  clip.onchange = () => update({ clipOutliers: clip.checked });
  const filter = html("input", {
    type: "search",
    placeholder: "Find a scalar",
    "aria-label": "Find a scalar",
    value: view.filter,
  });
  filter.oninput = () => update({ filter: filter.value });
  const reset = button("Reset zoom", {}, () => update({ zoom: undefined }));
  return {
    element: html(
      "div",
      { class: "heading controls" },
      html("h2", {}, "Curves"),
      reset,
      html("label", {}, "Smoothing", smoothing, amount),
      html("label", {}, clip, "Clip outliers"),
      html("span", { class: "choice", role: "group", "aria-label": "Horizontal axis" }, ...axes),
      filter,
    ),
    refresh(now): void {
      amount.value = now.smoothing.toFixed(2);
      reset.hidden = !now.zoom;
      for (const each of axes) each.setAttribute("aria-pressed", String(each.value === now.axis));
    },
  };
}
