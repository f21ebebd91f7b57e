import { ConfigError, createRng, type Rng, random, randomInteger, z } from "treadle";
import type { Correspondences } from "../geometry.js";

export const rngSchema = z.custom<Rng>((value) => typeof value === "function", "expected a function that gives [0, 1)");

/** A fast generator that follows from treadle's seed and, in a trainer, from the step. */
export function forkRng(): Rng {
  return createRng(random(), random());
}

/** Up to `most` of the numbers below `count`, without replacement. */
export function drawIndices(rng: Rng, count: number, most: number): number[] {
  // A Fisher-Yates shuffle that stores only the moved entries, since few are drawn from many.
  const moved = new Map<number, number>();
  return Array.from({ length: Math.min(count, most) }, (_, at) => {
    const other = randomInteger(rng, at, count);
    const drawn = moved.get(other) ?? other;
    moved.set(other, moved.get(at) ?? at);
    return drawn;
  });
}

/** The `chosen` positions of each list, one list after the other, each padded with zeros to `slots` positions. */
export function pickPositions(
  lists: readonly ArrayLike<number>[],
  chosen: readonly (readonly number[])[],
  slots: number,
): Float64Array {
  const picked = new Float64Array(2 * lists.length * slots);
  for (const [pair, list] of lists.entries()) {
    for (const [slot, index] of chosen[pair].entries()) {
      picked[2 * (pair * slots + slot)] = list[2 * index];
      picked[2 * (pair * slots + slot) + 1] = list[2 * index + 1];
    }
  }
  return picked;
}

/** The square of the distance between position `i` of one list and position `j` of another. */
export function squaredDistance(one: Float64Array, i: number, other: Float64Array, j: number): number {
  const rows = one[2 * i] - other[2 * j];
  const columns = one[2 * i + 1] - other[2 * j + 1];
  return rows * rows + columns * columns;
}

export function checkCorrespondences(where: string, lists: readonly Correspondences[], pairs = lists.length): void {
  if (lists.length !== pairs || pairs === 0) {
    throw new ConfigError(
      `${where}: expected correspondences for each of ${pairs || "1 or more"} pairs; got ${lists.length}.`,
    );
  }
  for (const [pair, { positions0, positions1 }] of lists.entries()) {
    if (positions0?.length % 2 === 0 && positions0.length === positions1?.length) continue;
    throw new ConfigError(
      `${where}: expected positions0 and positions1 of pair ${pair} to hold equally many (row, column) pairs; ` +
        `got ${positions0?.length} and ${positions1?.length} numbers.`,
    );
  }
}
