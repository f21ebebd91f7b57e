// What the command hands to the page, as JSON.

/** A logged value, and the step at which it was logged. */
export type Sample = [step: number, value: number];

/** A scalar over a run. In a long one, each point stands for a stretch of steps. */
export interface CurveData {
  steps: number[];
  means: number[];
  /** Only where points stand for stretches: each one's lowest sample, then its highest. */
  extremes?: Sample[];
  /** Where values were NaN or infinite: one step for each stretch that has any. */
  nonFinite: number[];
}

/** Whether a lower or a higher score is better; "last" where nothing says. */
export type Mode = "min" | "max" | "last";

/** Seconds, over all the processes that a run has gone through. */
export type TimeSpent = Record<"step" | "data" | "evaluate" | "hooks", number>;

export interface RunData {
  name: string;
  color: string;
  status?: "running" | "finished" | "stopped";
  step: number;
  totalSteps?: number;
  stepsPerEpoch?: number;
  resumes: number;
  /** Lists rather than records, since any text may be a name. */
  curves: [name: string, curve: CurveData][];
  /** In the order of the report's `scores`. */
  scores: (Sample | null)[];
  bestCheckpoint?: string;
  spent?: TimeSpent;
  /** Seconds since the start, at some steps. */
  clock: Sample[];
  /** What could not be read. */
  notes: string[];
}

/** One setting, with its value in each run; null where a run has none. */
export interface SettingData {
  path: string;
  values: (string | null)[];
}

export interface ReportData {
  title: string;
  writtenAt: string;
  /** Set while the command goes on rewriting the page. */
  reloadSeconds?: number;
  runs: RunData[];
  scores: { name: string; mode: Mode }[];
  settings: SettingData[];
}
