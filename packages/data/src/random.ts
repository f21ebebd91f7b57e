/** A source of random numbers in [0, 1). */
export type Rng = () => number;

/** Scrambles 32 bits so that each input bit flips about half of the output bits. One-to-one. */
export function mix(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
  return x ^ (x >>> 15);
}

const float = new DataView(new ArrayBuffer(8));

/**
 * A generator (sfc32, by Chris Doty-Humphrey) whose numbers depend on `keys` alone, on every machine. Different keys
 * give unrelated numbers: `createRng(seed, "split")`, `createRng(seed, epoch, index)`.
 */
export function createRng(...keys: readonly (number | string)[]): Rng {
  let a = 0x243f6a88;
  let b = 0x13198a2e;
  let c = 0x03707344;
  let counter = 1;
  const absorb = (word: number): void => {
    a = mix((a ^ word) + c);
    b = mix(b + a);
    c = mix((c ^ b) + counter++);
  };
  for (const key of keys) {
    if (typeof key === "number") {
      // Adding 0 makes -0 the same key as 0.
      float.setFloat64(0, key + 0);
      absorb(float.getInt32(0));
      absorb(float.getInt32(4));
    } else {
      absorb(~key.length);
      for (let index = 0; index < key.length; index++) absorb(key.charCodeAt(index));
    }
  }
  absorb(keys.length);
  return () => {
    const result = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return (result >>> 0) / 2 ** 32;
  };
}

/** A number drawn evenly from [low, high). */
export function randomBetween(rng: Rng, low: number, high: number): number {
  return low + (high - low) * rng();
}

/** A whole number drawn evenly from `low` up to, but not including, `high`. */
export function randomInteger(rng: Rng, low: number, high: number): number {
  return low + Math.floor((high - low) * rng());
}

/** A number drawn from a normal distribution, by the Box-Muller method. */
export function randomNormal(rng: Rng, mean = 0, std = 1): number {
  return mean + std * Math.sqrt(-2 * Math.log(1 - rng())) * Math.cos(2 * Math.PI * rng());
}

/** Puts `items` (an array or a typed array) in a random order, in place, and gives them back. */
export function shuffle<Items extends { length: number; [index: number]: unknown }>(rng: Rng, items: Items): Items {
  for (let last = items.length - 1; last > 0; last--) {
    const other = randomInteger(rng, 0, last + 1);
    const item = items[last];
    items[last] = items[other];
    items[other] = item;
  }
  return items;
}
