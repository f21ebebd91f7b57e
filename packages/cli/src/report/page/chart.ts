import type { RunData, Sample } from "../report-data.js";
import { button, html, svg } from "./dom.js";
import { formatTick } from "./format.js";
import { FEW_POINTS, type Line, linesOf, valueRange, within } from "./lines.js";
import { followPointer } from "./pointer.js";
import { roundTicks, valueScale } from "./scale.js";
import { toggled, type Update, type View } from "./view.js";

const HEIGHT = 200;
const [LEAST_LEFT, RIGHT, TOP, BOTTOM] = [44, 18, 8, HEIGHT - 22];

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
  const range = view.zoom ?? [0, Math.max(0, ...lines.map(({ end }) => end)) || 1];
  const visible = (samples: Sample[]): Sample[] => within(samples, range).filter(([, value]) => !log || value > 0);
  const shown = lines.map((line) => ({ ...line, smooth: visible(line.smooth), raw: line.raw.map(visible) }));
  const values = shown.flatMap(({ smooth, raw }) => [...smooth, ...raw.flat()].map(([, value]) => value));
  const span = valueRange(values, view.clipOutliers);
  const y = valueScale(span ?? [1, 1], [BOTTOM, TOP], log);
  const left = Math.max(LEAST_LEFT, ...y.ticks.map((tick) => 16 + 6.5 * formatTick(tick, y.ticks).length));
  const right = width - RIGHT;
  const x = (position: number): number => left + ((position - range[0]) / (range[1] - range[0])) * (right - left);
  const path = (samples: Sample[]): string =>
    samples
      .map(([at, value], index) => `${index ? "L" : "M"}${x(at).toFixed(1)} ${y.pixel(value).toFixed(1)}`)
      .join("");

  const grid = (span ? y.ticks : []).flatMap((tick) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y.pixel(tick), y2: y.pixel(tick) }),
    svg("text", { x: left - 7, y: y.pixel(tick) + 4, "text-anchor": "end" }, formatTick(tick, y.ticks)),
  ]);
  const labels = xTicks(range, view.axis, Math.max(2, Math.round(width / 90))).map(([tick, label]) =>
    svg("text", { x: x(tick), y: HEIGHT - 5, "text-anchor": "middle" }, label),
  );
  const faint = shown.map(({ run, raw }) => {
    const d = path([...(raw[0] ?? []), ...(raw[1] ?? []).toReversed()]);
    return d !== "" && svg("path", { class: "raw", d, stroke: run.color, fill: raw[1] ? run.color : "none" });
  });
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
  const box = { x: left - 4, y: TOP - 4, width: right - left + 8, height: BOTTOM - TOP + 4 };
  const element = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img" },
    ...grid,
    svg("line", { class: "axis", x1: left, x2: right, y1: BOTTOM, y2: BOTTOM }),
    ...labels,
    !span && svg("text", { x: width / 2, y: HEIGHT / 2, "text-anchor": "middle" }, "No values to draw here"),
    svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, ...faint, ...bold),
  );
  followPointer(element, { lines, range, frame: { left, right, top: TOP, bottom: BOTTOM, width }, x, y, update });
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
