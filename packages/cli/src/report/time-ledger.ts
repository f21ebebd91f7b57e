import type { Sample, TimeSpent } from "./report-data.js";

const PARTS = ["step", "data", "evaluate", "hooks"] as const;
const MOST_READINGS = 512;

/** The scalars in which the `Timer` hook keeps its totals. */
export const SPENT_NAMES: readonly string[] = PARTS.map((part) => `time/spent/${part}`);

/** Adds up the `Timer` hook's totals, which start again from 0 in each process that takes up a run. */
export class TimeLedger {
  resumes = 0;
  readonly #resumeSteps: number[];
  readonly #earlier = [0, 0, 0, 0];
  #current = [0, 0, 0, 0];
  #readings: Sample[] = [];
  #stride = 1;
  #rows = 0;
  #step = 0;

  /** `resumeSteps`, rising, are those that the log names. Any other shows as a total that falls. */
  constructor(resumeSteps: readonly number[]) {
    this.#resumeSteps = [...resumeSteps];
  }

  add(step: number, row: Record<string, unknown>): void {
    const current = this.#current;
    const totals = SPENT_NAMES.map((name) => {
      const value = row[name];
      return typeof value === "number" && Number.isFinite(value) ? value : undefined;
    });
    if (totals.every((total) => total === undefined)) return;
    // `hooks` is a remainder, which may fall a little within one process.
    let resumed = totals.some((total, at) => at < 3 && total !== undefined && total < current[at]);
    while (this.#resumeSteps[0] < step) resumed = this.#resumeSteps.shift() !== undefined;
    if (resumed) {
      this.resumes++;
      for (const at of PARTS.keys()) this.#earlier[at] += current[at];
    }
    this.#current = totals.map((total, at) => total ?? (resumed ? 0 : current[at]));
    this.#step = step;
    if (this.#rows++ % this.#stride !== 0) return;
    this.#readings.push(this.#reading());
    if (this.#readings.length < MOST_READINGS) return;
    this.#readings = this.#readings.filter((_, at) => at % 2 === 0);
    this.#stride *= 2;
  }

  #totals(): number[] {
    return this.#current.map((seconds, at) => Math.max(0, seconds + this.#earlier[at]));
  }

  #reading(): Sample {
    const seconds = this.#totals().reduce((sum, part) => sum + part);
    return [this.#step, Number(seconds.toPrecision(6))];
  }

  get spent(): TimeSpent | undefined {
    const [step, data, evaluate, hooks] = this.#totals();
    return step + data + evaluate + hooks > 0 ? { step, data, evaluate, hooks } : undefined;
  }

  /** The seconds since the start, at rising steps. */
  get clock(): Sample[] {
    if (!this.spent) return [];
    const clock: Sample[] = [[0, 0]];
    for (const reading of [...this.#readings, this.#reading()]) {
      while (clock.length > 0 && clock[clock.length - 1][0] >= reading[0]) clock.pop();
      clock.push(reading);
    }
    return clock;
  }
}
