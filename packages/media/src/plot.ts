import type { TopLevelSpec } from "vega-lite";
import { PALETTE } from "./color-maps.js";

/** One line, or one cloud of points. A value that is not finite leaves a gap, as does one of 0 or less on a log axis. */
export interface Series {
  /** Its label in the legend. A series without one is left out of the legend. */
  name?: string;
  /** Numbers, or names for an axis of categories in first-seen order. 1, 2, 3... by default. */
  x?: ArrayLike<number> | readonly string[];
  y: ArrayLike<number>;
  /** A shaded range around the line. */
  band?: { low: ArrayLike<number>; high: ArrayLike<number> };
  /** `"line"` by default. */
  style?: "line" | "points" | "both";
  /** A CSS colour; the next of `PALETTE` by default. */
  color?: string;
}

/** One axis of a plot. */
export interface PlotAxis {
  title?: string;
  log?: boolean;
  /** The lowest and highest value shown; those of the data by default. */
  range?: readonly [number, number];
}

/** What {@link writePlot} draws. */
export interface Plot {
  series: readonly Series[];
  title?: string;
  x?: PlotAxis;
  y?: PlotAxis;
  /** Of the whole picture, before `scale`: 720 by 420 by default. */
  width?: number;
  height?: number;
}

interface Mark {
  series: number;
  x: number | string;
  y: number | null;
  low?: number | null;
  high?: number | null;
}

const MOST_POINTS = 200_000;
const MOST_SERIES = 200;

function checkPlot({ series, x, y }: Plot): void {
  if (!Array.isArray(series) || series.length === 0 || series.length > MOST_SERIES) {
    throw new RangeError(`A plot needs a list of 1 to ${MOST_SERIES} series; got ${series?.length}.`);
  }
  for (const [at, one] of (series as Series[]).entries()) {
    if (typeof one?.y?.length !== "number") throw new TypeError(`series[${at}].y: expected a list of numbers.`);
    for (const [name, list] of Object.entries({ x: one.x, "band.low": one.band?.low, "band.high": one.band?.high })) {
      if (list && list.length !== one.y.length) {
        throw new RangeError(`series[${at}].${name} has ${list.length} values, but y has ${one.y.length}.`);
      }
    }
  }
  const points = series.reduce((sum, one) => sum + one.y.length, 0);
  if (points > MOST_POINTS) {
    throw new RangeError(`A plot may have ${MOST_POINTS} points at most; got ${points}. Average or skip some first.`);
  }
  for (const [name, { range, log } = {}] of Object.entries({ x, y })) {
    if (range && !(range.every(Number.isFinite) && range[0] < range[1] && (!log || range[0] > 0))) {
      throw new RangeError(`${name}.range: expected two rising numbers${log ? " above 0" : ""}; got ${range}.`);
    }
  }
}

/** XML cannot hold control characters, not even escaped. */
function printable(text: string): string {
  return String(text).replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd");
}

function shown(value: number, axis: PlotAxis = {}): number | null {
  return Number.isFinite(value) && (!axis.log || value > 0) ? value : null;
}

/** Categories are drawn by their position in `categories`: Vega would take some names, like `__proto__`, for its own. */
function marksOf(plot: Plot, categories: Map<string, number> | undefined): Mark[] {
  return plot.series.flatMap(({ x, y, band }, series) => {
    const marks: Mark[] = [];
    for (let at = 0; at < y.length; at++) {
      const given = x?.[at] ?? at + 1;
      if (categories && !categories.has(String(given))) categories.set(String(given), categories.size);
      const position = categories ? categories.get(String(given)) : shown(given as number, plot.x);
      if (position === null || position === undefined) continue;
      const range = band && { low: shown(band.low[at], plot.y), high: shown(band.high[at], plot.y) };
      marks.push({ series, x: position, y: shown(y[at], plot.y), ...range });
    }
    return marks;
  });
}

function numericAxis(field: string, { title, log, range }: PlotAxis = {}) {
  return {
    field,
    type: "quantitative" as const,
    title: title ? printable(title) : null,
    scale: { type: log ? ("log" as const) : ("linear" as const), domain: range && [...range], zero: log && undefined },
    axis: log ? { format: "~g" } : {},
  };
}

/** The plot in Vega-Lite's terms. The user's words enter as data, never as part of an expression. */
export function plotSpec(plot: Plot): TopLevelSpec {
  checkPlot(plot);
  const { series, width = 720, height = 420 } = plot;
  const categories = series.some(({ x }) => typeof x?.[0] === "string") ? new Map<string, number>() : undefined;
  const values = marksOf(plot, categories);
  const names = [...(categories?.keys() ?? [])].map(printable);
  const indices = [...series.keys()];
  const named = indices.filter((at) => series[at].name);
  const where = (holds: (one: Series) => unknown) => [
    { filter: { field: "series", oneOf: [-1, ...indices.filter((at) => holds(series[at]))] } },
  ];
  const x = numericAxis("x", plot.x);
  const y = numericAxis("y", plot.y);
  for (const { scale } of [x, y]) if (scale.type === "linear") scale.zero = false;
  const crowded = names.reduce((most, name) => Math.max(most, name.length), 0) * names.length * 7 > width - 150;
  const clip = Boolean(plot.x?.range ?? plot.y?.range);
  return {
    title: plot.title ? printable(plot.title) : undefined,
    width,
    height,
    autosize: { type: "fit", contains: "padding" },
    padding: 12,
    background: "white",
    params: [
      { name: "labels", value: series.map(({ name }) => printable(name ?? "")) },
      { name: "names", value: names },
    ],
    data: { values },
    encoding: {
      x: categories
        ? {
            field: "x",
            type: "ordinal",
            title: x.title,
            axis: { labelExpr: "names[datum.value]", labelAngle: crowded ? -40 : 0, labelOverlap: true },
          }
        : x,
      color: {
        field: "series",
        type: "nominal",
        scale: { domain: indices, range: series.map(({ color }, at) => color ?? PALETTE[at % PALETTE.length]) },
        legend: named.length
          ? { title: null, values: named, labelExpr: "labels[datum.value]", symbolOpacity: 1 }
          : null,
      },
    },
    layer: [
      {
        transform: where(({ band }) => band),
        mark: { type: "area", opacity: 0.2, clip },
        encoding: { y: { ...y, field: "low" }, y2: { field: "high" } },
      },
      { transform: where(({ style }) => style !== "points"), mark: { type: "line", clip }, encoding: { y } },
      {
        // A line through one point would show nothing.
        transform: where(({ style = "line", y }) => style !== "line" || y.length === 1),
        mark: { type: "circle", size: 36, opacity: 0.85, clip },
        encoding: { y },
      },
    ].filter(({ transform }) => transform[0].filter.oneOf.length > 1),
    config: {
      font: "sans-serif",
      aria: false,
      view: { stroke: null },
      line: { strokeWidth: 1.6, strokeJoin: "round" },
      axis: { labelFontSize: 11, titleFontSize: 12, gridColor: "#e8e8e8", labelLimit: 200 },
      legend: { labelFontSize: 12, labelLimit: 240 },
    },
  } as TopLevelSpec;
}
