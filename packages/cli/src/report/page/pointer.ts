import type { Sample } from "../report-data.js";
import { html, runLabel, svg } from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import type { Line } from "./lines.js";
import type { Scale } from "./scale.js";
import { placeOf, type Update } from "./view.js";

interface Drawing {
  lines: readonly Line[];
  range: [number, number];
  frame: Record<"left" | "right" | "top" | "bottom" | "width", number>;
  x(position: number): number;
  y: Scale;
  update: Update;
}

const MOST_ROWS = 14;
const LEAST_DRAG = 8;

export const tooltip = html("div", { class: "tooltip", hidden: true });

function nearest(samples: readonly Sample[], position: number): number {
  const at = placeOf(samples.length, (place) => samples[place][0], position);
  return at > 0 && position - samples[at - 1][0] < samples[at][0] - position ? at - 1 : at;
}

/** What was logged at a point: its value, or the extremes of the stretch that it stands for. */
function logged({ curve }: Line, at: number): string {
  const pair = curve.extremes?.slice(2 * at, 2 * at + 2).map(([, value]) => value) ?? [curve.means[at]];
  return [...new Set(pair.map(formatValue))].join(" to ");
}

function showValues(event: PointerEvent, hits: { line: Line; at: number }[]): void {
  const smoothed = hits.some(({ line }) => line.raw.length > 0);
  const row = (tag: "th" | "td", ...cells: (Node | string | false)[]): HTMLElement =>
    html("tr", {}, ...cells.map((cell) => cell !== false && html(tag, {}, cell)));
  const rows = hits.slice(0, MOST_ROWS).map(({ line, at }) => {
    const step = formatCount(line.curve.steps[at]);
    return row("td", runLabel(line.run), smoothed && formatValue(line.smooth[at][1]), logged(line, at), step);
  });
  tooltip.replaceChildren(html("table", {}, row("th", "Run", smoothed && "Smoothed", "Value", "Step"), ...rows));
  tooltip.hidden = hits.length === 0;
  const { offsetWidth, offsetHeight } = tooltip;
  const fits = event.clientX + offsetWidth + 32 < innerWidth;
  tooltip.style.left = `${Math.max(4, fits ? event.clientX + 16 : event.clientX - offsetWidth - 16)}px`;
  tooltip.style.top = `${Math.max(4, Math.min(event.clientY + 16, innerHeight - offsetHeight - 8))}px`;
}

/** Shows the values under the pointer. A drag zooms every chart, and a double click undoes that. */
export function followPointer(element: SVGElement, { lines, range, frame, x, y, update }: Drawing): void {
  const marks = element.appendChild(svg("g", { "pointer-events": "none" }));
  let dragStart: number | undefined;
  const pixelOf = ({ clientX }: PointerEvent): number => {
    const { left, width } = element.getBoundingClientRect();
    return Math.max(frame.left, Math.min(frame.right, ((clientX - left) * frame.width) / width));
  };
  const positionOf = (pixel: number): number =>
    range[0] + ((pixel - frame.left) / (frame.right - frame.left)) * (range[1] - range[0]);

  element.onpointermove = (event) => {
    const pixel = pixelOf(event);
    const hits = lines
      .filter(({ smooth }) => smooth.length > 0)
      .map((line) => ({ line, at: nearest(line.smooth, positionOf(pixel)) }))
      .sort((a, b) => b.line.smooth[b.at][1] - a.line.smooth[a.at][1]);
    const dots = hits.flatMap(({ line, at }) => {
      const [position, value] = line.smooth[at];
      const inside = position >= range[0] && position <= range[1] && value >= y.low && value <= y.high;
      return inside
        ? svg("circle", { class: "hit", cx: x(position), cy: y.pixel(value), r: 4, fill: line.run.color })
        : [];
    });
    const from = dragStart ?? pixel;
    const band = {
      x: Math.min(from, pixel),
      width: Math.abs(pixel - from) || 1,
      y: frame.top,
      height: frame.bottom - frame.top,
    };
    marks.replaceChildren(svg("rect", { class: "cursor", ...band }), ...dots);
    showValues(event, hits);
  };
  element.onpointerdown = (event) => {
    if (event.button !== 0) return;
    dragStart = pixelOf(event);
    element.setPointerCapture(event.pointerId);
  };
  element.onpointerup = (event) => {
    const [from, to] = [dragStart ?? pixelOf(event), pixelOf(event)].sort((a, b) => a - b);
    dragStart = undefined;
    if (to - from >= LEAST_DRAG) update({ zoom: [positionOf(from), positionOf(to)] });
  };
  element.onpointerleave = () => {
    dragStart = undefined;
    marks.replaceChildren();
    tooltip.hidden = true;
  };
  element.ondblclick = () => update({ zoom: undefined });
}
