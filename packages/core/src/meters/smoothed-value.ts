import { ConfigError, describeValue, didYouMean } from "../errors.js";

/** Anything that can sum numbers over processes in place, such as `processGroup()`. */
export interface MeterGroup {
  allReduce(values: Float64Array): void;
}

/** Options of a `SmoothedValue`. */
export interface SmoothedValueOptions {
  /** How many of the newest values the window holds. Default 20. */
  windowSize?: number;
  /**
   * The meter as text: a function, or a template whose fields are `median`, `avg`, `globalAvg`, `max` and `value`,
   * each with an optional `:.4f` or `:.2e`. Default `"{median:.4f} ({globalAvg:.4f})"`.
   */
  format?: string | ((meter: SmoothedValue) => string);
}

/** What a `SmoothedValue` keeps in a checkpoint. */
export type SmoothedValueState = { window: number[]; total: number; count: number };

const FIELDS = ["median", "avg", "globalAvg", "max", "value"] as const;

/** A series of numbers, read through a window of the newest or as a whole. An empty meter reads 0 everywhere. */
export class SmoothedValue {
  /** The sum of every value times its weight. */
  total = 0;
  /** The sum of the weights. */
  count = 0;
  readonly windowSize: number;
  readonly #format: (meter: SmoothedValue) => string;
  #window: number[] = [];

  constructor({ windowSize = 20, format = "{median:.4f} ({globalAvg:.4f})" }: SmoothedValueOptions = {}) {
    if (!Number.isInteger(windowSize) || windowSize < 1) {
      throw new ConfigError(`windowSize: expected a whole number, 1 or more; got ${describeValue(windowSize)}.`);
    }
    this.windowSize = windowSize;
    this.#format = typeof format === "string" ? compileFormat(format) : format;
  }

  /** Adds `value`, a mean over `n` things. It enters the window once, and the totals `n` times. */
  update(value: number, n = 1): void {
    if (typeof value !== "number" || typeof n !== "number") {
      throw new TypeError(`A meter takes numbers; got ${describeValue(typeof value === "number" ? n : value)}.`);
    }
    if (this.#window.push(value) > this.windowSize) this.#window.shift();
    // The mean of no samples is often NaN, and must not spoil the total.
    if (n !== 0) this.total += value * n;
    this.count += n;
  }

  /** The newest value. */
  get value(): number {
    return this.#window.at(-1) ?? 0;
  }

  /** The middle of the window; of two middles the lower, as `torch.median`. NaN when the window holds one. */
  get median(): number {
    const sorted = Float64Array.from(this.#window).sort();
    return Number.isNaN(sorted.at(-1)) ? Number.NaN : (sorted[(sorted.length - 1) >> 1] ?? 0);
  }

  /** The unweighted mean of the window. */
  get avg(): number {
    return this.#window.reduce((sum, value) => sum + value, 0) / Math.max(1, this.#window.length);
  }

  /** The largest value in the window. */
  get max(): number {
    return this.#window.reduce((largest, value) => Math.max(largest, value), this.value);
  }

  /** The weighted mean of everything since the last reset. */
  get globalAvg(): number {
    return this.count === 0 ? 0 : this.total / this.count;
  }

  reset(): void {
    this.loadStateDict({ window: [], total: 0, count: 0 });
  }

  /** Sums `total` and `count` over processes; the window stays local. Every process must call it, once. */
  synchronize(group: MeterGroup): void {
    const sums = Float64Array.of(this.total, this.count);
    group.allReduce(sums);
    [this.total, this.count] = sums;
  }

  stateDict(): SmoothedValueState {
    return { window: [...this.#window], total: this.total, count: this.count };
  }

  loadStateDict({ window, total, count }: SmoothedValueState): void {
    this.#window = window.slice(-this.windowSize);
    [this.total, this.count] = [total, count];
  }

  toString(): string {
    return this.#format(this);
  }
}

function compileFormat(template: string): (meter: SmoothedValue) => string {
  const parts = template.split(/\{([^{}]*)\}/).map((part, index) => {
    if (index % 2 === 0) return () => part;
    const [, name = part, digits, style] = /^(\w+)(?::\.(\d\d?)([fe]))?$/.exec(part) ?? [];
    const field = name === "global_avg" ? "globalAvg" : FIELDS.find((each) => each === name);
    if (!field) {
      throw new ConfigError(
        `format: cannot read {${part}}.${didYouMean(name, FIELDS)} Use ${FIELDS.join(", ")}, as in {median:.4f}.`,
      );
    }
    if (!style) return (meter: SmoothedValue) => String(meter[field]);
    return (meter: SmoothedValue) => meter[field][style === "f" ? "toFixed" : "toExponential"](Number(digits));
  });
  return (meter) => parts.map((part) => part(meter)).join("");
}
