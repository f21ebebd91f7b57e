import { createRng, mix, shuffle } from "../random.js";

// A Feistel network mixes poorly over very few values; up to here a table is as cheap, and exactly uniform.
const TABLE_LIMIT = 4096;
const ROUND_PAIRS = 3;

/**
 * A random order of `0..size-1`, as the function from a position to the index that stands there. It takes constant
 * time and memory whatever the size, which is what lets a run resume in the middle of an epoch for nothing.
 *
 * The method is the Feistel cipher on a rectangle with cycle walking, from Black and Rogaway (2002),
 * "Ciphers with Arbitrary Finite Domains".
 */
export function permutation(size: number, ...keys: readonly (number | string)[]): (position: number) => number {
  const rng = createRng("order", ...keys);
  if (size <= TABLE_LIMIT) {
    const table = new Int32Array(size);
    for (let index = 0; index < size; index++) table[index] = index;
    shuffle(rng, table);
    return (position) => table[position];
  }
  const width = Math.ceil(Math.sqrt(size));
  const height = Math.ceil(size / width);
  const roundKeys = Int32Array.from({ length: 2 * ROUND_PAIRS }, () => rng() * 2 ** 32);
  return (position) => {
    let index = position;
    do {
      let row = Math.floor(index / width) | 0;
      let column = (index - row * width) | 0;
      for (let round = 0; round < roundKeys.length; round += 2) {
        column = (column + (mix(row ^ roundKeys[round]) >>> 2)) % width;
        row = (row + (mix(column ^ roundKeys[round + 1]) >>> 2)) % height;
      }
      index = row * width + column;
    } while (index >= size);
    return index;
  };
}
