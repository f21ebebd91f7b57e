import type { Reading } from "./held-loss.js";

/** For each name: the sum of weight times value, and the sum of the weights. Plain data, so ranks can exchange it. */
export type Tally = Record<string, [sum: number, weight: number]>;

export function addReading(tally: Tally, { weight, values }: Reading): void {
  // A mean over nothing is often NaN, which must not reach the sums.
  for (const name in values) add(tally, name, weight === 0 ? 0 : values[name] * weight, weight);
}

export function mergeTallies(tallies: readonly Tally[]): Tally {
  const merged: Tally = {};
  for (const tally of tallies) for (const name in tally) add(merged, name, ...tally[name]);
  return merged;
}

/** The weighted means; `empty` where there was no weight. */
export function means(tally: Tally, empty: number): Record<string, number> {
  const result: Record<string, number> = { loss: empty };
  for (const [name, [sum, weight]] of Object.entries(tally)) result[name] = weight === 0 ? empty : sum / weight;
  return result;
}

/** Folds the means of one optimizer's loss into those of the whole step. */
export function foldMeans(
  whole: Record<string, number>,
  part: Record<string, number>,
  optimizer: string | undefined,
): void {
  const total = (whole.loss ?? 0) + part.loss;
  Object.assign(whole, part, { loss: total }, optimizer === undefined ? {} : { [`${optimizer}/loss`]: part.loss });
}

function add(tally: Tally, name: string, sum: number, weight: number): void {
  const [oldSum, oldWeight] = Object.hasOwn(tally, name) ? tally[name] : [0, 0];
  tally[name] = [oldSum + sum, oldWeight + weight];
}
