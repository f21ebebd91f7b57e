// The script of the page that `treadle report` writes. It runs in a browser.
import type { ReportData } from "../report-data.js";
import { chartControls, charts } from "./curves-section.js";
import { html } from "./dom.js";
import { tooltip } from "./pointer.js";
import { scoresSection } from "./scores-section.js";
import { settingsSection } from "./settings-section.js";
import { timeSection } from "./time-section.js";
import { loadView, positionsOn, saveView, type View } from "./view.js";

const report: ReportData = JSON.parse(document.getElementById("data")?.textContent ?? "");
let view = loadView();
if (!report.runs.some((run) => positionsOn(view.axis, run))) view.axis = "step";
let pending = false;
let touchedAt = Number.NEGATIVE_INFINITY;

const [scores, curves, settings, time] = ["scores", "curves", "settings", "time"].map((id) => html("section", { id }));
const controls = chartControls(report.runs, view, update);

function draw(): void {
  pending = false;
  const focused = document.activeElement?.id;
  const scrolled = [...document.querySelectorAll(".scroll")].map(({ scrollLeft, scrollTop }) => [
    scrollLeft,
    scrollTop,
  ]);
  const shown = report.runs.filter(({ name }) => !view.hidden.includes(name));
  const drawn = charts(shown, { width: curves.clientWidth, leading: report.scores[0]?.name }, view, update);
  tooltip.hidden = true;
  controls.refresh(view);
  scores.replaceChildren(...scoresSection(report, view, update));
  curves.replaceChildren(...drawn);
  settings.replaceChildren(...settingsSection(report, shown, view, update));
  time.replaceChildren(...timeSection(shown));
  for (const [at, box] of document.querySelectorAll(".scroll").entries())
    box.scrollTo(scrolled[at]?.[0], scrolled[at]?.[1]);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function update(change: Partial<View>): void {
  view = { ...view, ...change };
  saveView(view);
  if (!pending) requestAnimationFrame(draw);
  pending = true;
}

const written = new Date(report.writtenAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
document.title = `${report.title} · Treadle report`;
document.body.append(
  html(
    "main",
    {},
    html(
      "header",
      {},
      html("h1", {}, report.title),
      html("p", { class: "quiet" }, `Treadle report · ${written}`, report.reloadSeconds !== undefined && " · updating"),
    ),
    scores,
    html("div", {}, controls.element, curves),
    html("div", { class: report.runs.length <= 4 && "beside" }, settings, time),
  ),
  tooltip,
);
draw();
addEventListener("resize", () => update({}));

if (report.reloadSeconds !== undefined) {
  // Not from under the reader's hands.
  for (const type of ["pointermove", "keydown", "scroll"]) {
    addEventListener(type, () => {
      touchedAt = performance.now();
    });
  }
  setInterval(() => performance.now() - touchedAt > 3000 && location.reload(), report.reloadSeconds * 1000);
}
