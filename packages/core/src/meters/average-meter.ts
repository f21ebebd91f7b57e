import { describeValue } from "../errors.js";
import type { MeterGroup } from "./smoothed-value.js";

/**
 * A weighted running mean of numbers. `new AverageMeter(length)` keeps one of each element of vectors, such as counts
 * per class. Everything reads 0 until the first update.
 */
export class AverageMeter<Length extends number | undefined = undefined> {
  /** The sum of the weights. */
  count = 0;
  readonly #isVector: boolean;
  #newest: Float64Array;
  #sums: Float64Array;

  constructor(length?: Length) {
    this.#isVector = length !== undefined;
    this.#newest = new Float64Array(length ?? 1);
    this.#sums = new Float64Array(length ?? 1);
  }

  /** Adds `value`, a mean over `n` things. */
  update(value: Length extends number ? ArrayLike<number> : number, n = 1): void {
    const values = Array.from((this.#isVector ? (value ?? []) : [value]) as ArrayLike<number>);
    const { length } = this.#sums;
    if (values.length !== length || values.some((each) => typeof each !== "number")) {
      const expected = this.#isVector ? `${length} numbers` : "a number (for vectors, use new AverageMeter(length))";
      throw new TypeError(`AverageMeter.update: expected ${expected}; got ${describeValue(value)}.`);
    }
    this.#newest.set(values);
    if (n !== 0) this.#sums = this.#sums.map((sum, index) => sum + values[index] * n);
    this.count += n;
  }

  /** The newest value. */
  get val(): Reading<Length> {
    return this.#read(this.#newest);
  }

  /** The sum of every value times its weight. */
  get sum(): Reading<Length> {
    return this.#read(this.#sums);
  }

  get avg(): Reading<Length> {
    return this.#read(this.#sums.map((sum) => (this.count === 0 ? 0 : sum / this.count)));
  }

  reset(): void {
    this.#newest.fill(0);
    this.#sums.fill(0);
    this.count = 0;
  }

  /** Sums `sum` and `count` over processes. Every process must call it, once. */
  synchronize(group: MeterGroup): void {
    const all = new Float64Array([this.count, ...this.#sums]);
    group.allReduce(all);
    [this.count, this.#sums] = [all[0], all.slice(1)];
  }

  #read(values: Float64Array): Reading<Length> {
    return (this.#isVector ? [...values] : values[0]) as Reading<Length>;
  }
}

type Reading<Length> = Length extends number ? number[] : number;
