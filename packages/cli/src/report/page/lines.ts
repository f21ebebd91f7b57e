import type { CurveData, RunData, Sample } from "../report-data.js";
import { positionsOn, type View } from "./view.js";

/** One run's part of a chart. Samples are [position on the x axis, value]. */
export interface Line {
  run: RunData;
  curve: CurveData;
  /** The bold line: a sample for each of the curve's points. */
  smooth: Sample[];
  /** What lies faintly behind it, with every spike: nothing, the logged line, or the lower and upper edges of a band. */
  raw: Sample[][];
  /** Where the run has got to. */
  end: number;
  nonFinite: number[];
}

/** Shorter curves are drawn as they are, with a dot for each point. */
export const FEW_POINTS = 25;

/** A debiased moving average, as in TensorBoard. */
function movingAverage(values: readonly number[], keep: number): number[] {
  let [sum, weight] = [0, 0];
  return values.map((value) => {
    sum = keep * sum + (1 - keep) * value;
    weight = keep * weight + (1 - keep);
    return sum / weight;
  });
}

export function linesOf(name: string, runs: readonly RunData[], view: View): Line[] {
  return runs.flatMap((run) => {
    const curve = run.curves.find(([each]) => each === name)?.[1];
    const position = positionsOn(view.axis, run);
    if (!curve || !position) return [];
    // A schedule has no noise, and smoothing would only delay it.
    const smooths = view.smoothing > 0 && curve.steps.length > FEW_POINTS && !/^(lr|lossScale)\b/.test(name);
    const along = (values: number[]): Sample[] => values.map((value, at) => [position(curve.steps[at]), value]);
    const edge = (side: 0 | 1): Sample[] =>
      (curve.extremes ?? []).filter((_, at) => at % 2 === side).map(([step, value]) => [position(step), value]);
    return {
      run,
      curve,
      smooth: along(smooths ? movingAverage(curve.means, view.smoothing) : curve.means),
      raw: curve.extremes ? [edge(0), edge(1)] : smooths ? [along(curve.means)] : [],
      end: position(Math.max(run.step, curve.steps.at(-1) ?? 0)),
      nonFinite: curve.nonFinite.map(position),
    };
  });
}

/** The samples between two positions, and one more on each side so that a line reaches the edges. */
export function within(samples: Sample[], [from, to]: [number, number]): Sample[] {
  return samples.filter(
    (_, at) => (samples[at + 1] ?? samples[at])[0] >= from && (samples[at - 1] ?? samples[at])[0] <= to,
  );
}

/** The lowest and the highest value to show; nothing if there is no value. */
export function valueRange(values: number[], clipOutliers: boolean): [number, number] | undefined {
  if (values.length === 0) return undefined;
  const sorted = Float64Array.from(values).sort();
  const [least, most] = [sorted[0], sorted[sorted.length - 1]];
  if (!clipOutliers) return [least, most];
  const cut = Math.floor(sorted.length * 0.05);
  const [low, high] = [sorted[cut], sorted[sorted.length - 1 - cut]];
  const reach = (high - low) / 2;
  return [
    sorted.find((value) => value >= low - reach) ?? low,
    sorted.findLast((value) => value <= high + reach) ?? high,
  ];
}
