import type { RunData, Sample } from "../report-data.js";
import { button, html, svg } from "./dom.js";
import { formatTick } from "./format.js";
import { FEW_POINTS, type Line, linesOf, valueRange, within } from "./lines.js";
import { followPointer } from "./pointer.js";
import { roundTicks, valueScale } from "./scale.js";
import { toggled, type Update, type View } from "./view.js";

const HEIGHT = 200;
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 16, 8, HEIGHT - 22];

function extent(lines: readonly Line[]): [number, number] {
  const ends = lines.flatMap(({ smooth, raw, nonFinite }) => [smooth.at(-1)?.[0], raw.at(-1)?.[0], nonFinite.at(-1)]);
  return [0, Math.max(0, ...ends.map((end) => end ?? 0)) || 1];
}

function xTicks([from, to]: [number, number], axis: View["axis"], count: number): [number, string][] {
  const units: [number, string][] = [
    [3600, " h"],
    [60, " min"],
    [0, " s"],
  ];
  const [size, unit] = (axis === "time" && units.find(([seconds]) => to >= 3 * seconds)) || [1, ""];
  const ticks = roundTicks(from / (size || 1), to / (size || 1), count, axis === "step" ? 1 : 0);
  return ticks.map((tick) => [tick * (size || 1), formatTick(tick) + unit]);
}

function plot(lines: Line[], width: number, log: boolean, view: View, update: Update): Element {
  const range = view.zoom ?? extent(lines);
  const visible = (samples: Sample[]): Sample[] => within(samples, range).filter(([, value]) => !log || value > 0);
  const shown = lines.map((line) => ({ ...line, smooth: visible(line.smooth), raw: visible(line.raw) }));
  const values = shown.flatMap(({ smooth, raw }) => [...smooth, ...raw].map(([, value]) => value));
  const span = valueRange(values, view.clipOutliers);
  const y = valueScale(span ?? [1, 1], [BOTTOM, TOP], log);
  const right = width - RIGHT;
  const x = (position: number): number => LEFT + ((position - range[0]) / (range[1] - range[0])) * (right - LEFT);
  const path = (samples: Sample[]): string =>
    samples
      .map(([at, value], index) => `${index ? "L" : "M"}${x(at).toFixed(1)} ${y.pixel(value).toFixed(1)}`)
      .join("");

  const grid = (span ? y.ticks : []).flatMap((tick) => [
    svg("line", { class: "grid", x1: LEFT, x2: right, y1: y.pixel(tick), y2: y.pixel(tick) }),
    svg("text", { x: LEFT - 7, y: y.pixel(tick) + 4, "text-anchor": "end" }, formatTick(tick)),
  ]);
  const labels = xTicks(range, view.axis, Math.max(2, Math.round(width / 90))).map(([tick, label]) =>
    svg("text", { x: x(tick), y: HEIGHT - 5, "text-anchor": "middle" }, label),
  );
  const faint = shown.map(
    ({ run, raw }) => raw.length > 0 && svg("path", { class: "raw", d: path(raw), stroke: run.color }),
  );
  const bold = shown.flatMap(({ run, curve, smooth, nonFinite }) => [
    svg("path", { class: "line", d: path(smooth), stroke: run.color }),
    ...(curve.steps.length > FEW_POINTS ? [] : smooth).map(([at, value]) =>
      svg("circle", { cx: x(at), cy: y.pixel(value), r: 2.75, fill: run.color }),
    ),
    nonFinite.length > 0 &&
      svg("path", {
        class: "line non-finite",
        d: nonFinite.map((at) => `M${x(at) - 3} ${TOP}l6 6m0 -6l-6 6`).join(""),
        stroke: run.color,
      }),
  ]);
  // An inner <svg> clips what it holds.
  const box = { x: LEFT - 4, y: TOP - 4, width: right - LEFT + 8, height: BOTTOM - TOP + 4 };
  const element = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img" },
    ...grid,
    svg("line", { class: "axis", x1: LEFT, x2: right, y1: BOTTOM, y2: BOTTOM }),
    ...labels,
    !span && svg("text", { x: width / 2, y: HEIGHT / 2, "text-anchor": "middle" }, "No values to draw here"),
    svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, ...faint, ...bold),
  );
  followPointer(element, { lines, range, frame: { left: LEFT, right, top: TOP, bottom: BOTTOM, width }, x, y, update });
  return element;
}

/** One scalar of every shown run, `width` pixels wide. */
export function chart(name: string, runs: readonly RunData[], width: number, view: View, update: Update): HTMLElement {
  const lines = linesOf(name, runs, view);
  const log = view.log.includes(name);
  const toggle = button("log", { "aria-pressed": String(log), title: "Logarithmic scale", id: `log:${name}` }, () =>
    update({ log: toggled(view.log, name) }),
  );
  const warning =
    lines.some(({ nonFinite }) => nonFinite.length > 0) && html("small", { class: "warning" }, "× not finite");
  const drawing = plot(lines, width, log, view, update);
  drawing.setAttribute("aria-label", `${name} by ${view.axis}`);
  return html(
    "figure",
    { "data-name": name },
    html("figcaption", {}, html("b", { title: name }, name), warning, toggle),
    drawing,
  );
}
