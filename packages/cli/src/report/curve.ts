import type { CurveData, Sample } from "./report-data.js";

/** Neighbouring samples. `count` counts all of them, and `finite` those in the mean. */
interface Stretch {
  first: number;
  last: number;
  count: number;
  finite: number;
  mean: number;
  low: number;
  lowStep: number;
  high: number;
  highStep: number;
  nonFiniteStep: number | undefined;
}

/** The most points that a curve has. */
export const MOST_POINTS = 2048;

function join(a: Stretch, b: Stretch): Stretch {
  const finite = a.finite + b.finite;
  const { low, lowStep } = b.low < a.low ? b : a;
  const { high, highStep } = b.high > a.high ? b : a;
  const mean = finite > 0 ? a.mean * (a.finite / finite) + b.mean * (b.finite / finite) : 0;
  const nonFiniteStep = a.nonFiniteStep ?? b.nonFiniteStep;
  return {
    first: a.first,
    last: b.last,
    count: a.count + b.count,
    finite,
    mean,
    low,
    lowStep,
    high,
    highStep,
    nonFiniteStep,
  };
}

function halve(stretches: Stretch[]): Stretch[] {
  const joined: Stretch[] = [];
  for (let at = 0; at < stretches.length; at += 2) {
    joined.push(at + 1 < stretches.length ? join(stretches[at], stretches[at + 1]) : stretches[at]);
  }
  return joined;
}

function rounded(value: number): number {
  const short = Number(value.toPrecision(6));
  return Number.isFinite(short) ? short : value;
}

/**
 * A scalar's samples in bounded memory. Whenever there are too many, neighbours are joined into stretches that keep
 * their mean and their extremes, so that a spike of one step still shows among a million.
 */
export class Curve {
  #stretches: Stretch[] = [];
  #width = 1;
  #newestStep = Number.NEGATIVE_INFINITY;
  #newest = Number.NaN;

  /** A step that is not past the newest replaces what was logged from there on, as after a restart. */
  add(step: number, value: number): void {
    if (step <= this.#newestStep) this.#cut(step);
    this.#newestStep = step;
    this.#newest = value;
    let stretch = this.#stretches[this.#stretches.length - 1];
    if (!stretch || stretch.count >= this.#width) {
      if (this.#stretches.length === MOST_POINTS) {
        this.#stretches = halve(this.#stretches);
        this.#width *= 2;
      }
      const extremes = { low: Number.POSITIVE_INFINITY, lowStep: step, high: Number.NEGATIVE_INFINITY, highStep: step };
      stretch = { first: step, last: step, count: 0, finite: 0, mean: 0, ...extremes, nonFiniteStep: undefined };
      this.#stretches.push(stretch);
    }
    stretch.last = step;
    stretch.count++;
    if (!Number.isFinite(value)) {
      stretch.nonFiniteStep ??= step;
      return;
    }
    stretch.finite++;
    stretch.mean += value / stretch.finite - stretch.mean / stretch.finite;
    if (value < stretch.low) {
      stretch.low = value;
      stretch.lowStep = step;
    }
    if (value > stretch.high) {
      stretch.high = value;
      stretch.highStep = step;
    }
  }

  #cut(step: number): void {
    while ((this.#stretches.at(-1)?.first ?? Number.NEGATIVE_INFINITY) >= step) this.#stretches.pop();
  }

  /** The newest sample, if it is finite. */
  get last(): Sample | undefined {
    return Number.isFinite(this.#newest) ? [this.#newestStep, this.#newest] : undefined;
  }

  /** The lowest or the highest finite sample; of equals, the first. */
  best(mode: "min" | "max"): Sample | undefined {
    const all = this.#stretches.length > 0 ? this.#stretches.reduce(join) : undefined;
    if (!all?.finite) return undefined;
    return mode === "min" ? [all.lowStep, all.low] : [all.highStep, all.high];
  }

  /** For the page, with at most `points` points. */
  summarize(points: number): CurveData {
    let stretches = this.#stretches;
    while (stretches.length > points) stretches = halve(stretches);
    const drawn = stretches.filter(({ finite }) => finite > 0);
    const extremesOf = ({ low, lowStep, high, highStep }: Stretch): Sample[] => [
      [lowStep, rounded(low)],
      [highStep, rounded(high)],
    ];
    return {
      steps: drawn.map(({ first, last }) => (first === last ? first : Math.round((first + last) / 2))),
      means: drawn.map(({ mean }) => rounded(mean)),
      extremes: drawn.some(({ count }) => count > 1) ? drawn.flatMap(extremesOf) : undefined,
      nonFinite: stretches.flatMap(({ nonFiniteStep }) => nonFiniteStep ?? []),
    };
  }
}
