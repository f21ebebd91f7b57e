import type { RunData } from "../report-data.js";

/** What the reader has chosen. It outlasts a reload, so a page that is kept up to date stays as they left it. */
export interface View {
  hidden: string[];
  smoothing: number;
  axis: "step" | "epoch" | "time";
  clipOutliers: boolean;
  /** The charts with a logarithmic scale. */
  log: string[];
  /** The folded groups of charts that are open. */
  open: string[];
  filter: string;
  /** The part of the x axis that is shown. */
  zoom?: [number, number];
  sortBy?: string;
  allSettings: boolean;
}

/** Changes the view, and draws again what depends on it. */
export type Update = (change: Partial<View>) => void;

const KEY = `treadle:${location.pathname}`;

export function loadView(): View {
  const charts = { smoothing: 0.7, axis: "step" as const, clipOutliers: false, log: [], open: [], filter: "" };
  const view: View = { ...charts, hidden: [], allSettings: false };
  try {
    return { ...view, ...JSON.parse(sessionStorage.getItem(KEY) ?? "{}") };
  } catch {
    return view;
  }
}

export function saveView(view: View): void {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(view));
  } catch {
    // A browser may deny storage to a local file. The choices then last until a reload.
  }
}

export function toggled(list: readonly string[], item: string): string[] {
  return list.includes(item) ? list.filter((each) => each !== item) : [...list, item];
}

/** The first place in a rising list whose value is not below `value`, or the last place. */
export function placeOf(length: number, valueAt: (at: number) => number, value: number): number {
  let [low, high] = [0, length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (valueAt(middle) < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Where a run's steps lie on an axis; nothing if the run does not say. */
export function positionsOn(
  axis: View["axis"],
  { stepsPerEpoch, clock }: RunData,
): ((step: number) => number) | undefined {
  if (axis === "step") return (step) => step;
  if (axis === "epoch") return stepsPerEpoch ? (step) => step / stepsPerEpoch : undefined;
  if (clock.length < 2) return undefined;
  return (step) => {
    const place = placeOf(clock.length, (at) => clock[at][0], step);
    const [[step0, time0], [step1, time1]] = clock.slice(Math.max(1, place) - 1, Math.max(1, place) + 1);
    return time0 + ((time1 - time0) * (step - step0)) / (step1 - step0);
  };
}
