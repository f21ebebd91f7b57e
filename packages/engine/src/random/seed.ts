let seed: number | undefined;
let state = (Math.random() * 2 ** 32) >>> 0;

function mix(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
  return (x ^ (x >>> 15)) >>> 0;
}

/** Makes initializers, `tf.random*`, dropout and {@link random} reproducible. 0 is a seed like any other. */
export function setSeed(value: number): void {
  seed = value;
  selectRandomStream(value);
}

/** The value last given to `setSeed`. */
export function getSeed(): number | undefined {
  return seed;
}

/** From here on, all draws are a function of `keys` (whole numbers) and of how many draws came since this call. */
export function selectRandomStream(...keys: number[]): void {
  state = keys.reduce((hash, key) => mix(hash + key + 0x9e3779b9), 0);
}

/** A number in [0, 1) from the seeded stream. Use it in place of `Math.random()` so that a run resumes exactly. */
export function random(): number {
  state = (state + 0x9e3779b9) >>> 0;
  return mix(state) / 2 ** 32;
}
