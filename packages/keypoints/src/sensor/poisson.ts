import type { Rng } from "treadle";

const LOG_FACTORIALS = new Float64Array(16);
for (let k = 2; k < LOG_FACTORIALS.length; k++) LOG_FACTORIALS[k] = LOG_FACTORIALS[k - 1] + Math.log(k);

function logFactorial(k: number): number {
  if (k < LOG_FACTORIALS.length) return LOG_FACTORIALS[k];
  return (k + 0.5) * Math.log(k) - k + 0.5 * Math.log(2 * Math.PI) + (1 / 12 - 1 / (360 * k * k)) / k;
}

/** An exact Poisson draw in constant time: by inversion below a mean of 10, else by transformed rejection (Hörmann, 1993). */
export function randomPoisson(rng: Rng, mean: number): number {
  if (mean <= 0) return 0;
  if (!Number.isFinite(mean)) return mean;
  if (mean < 10) {
    let count = 0;
    for (let rest = rng(), chance = Math.exp(-mean); rest > chance && count < 100; chance *= mean / ++count)
      rest -= chance;
    return count;
  }
  const b = 0.931 + 2.53 * Math.sqrt(mean);
  const a = -0.059 + 0.02483 * b;
  for (;;) {
    const u = rng() - 0.5;
    const v = rng();
    const margin = 0.5 - Math.abs(u);
    const count = Math.floor(((2 * a) / margin + b) * u + mean + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const bound = (v * (1.1239 + 1.1328 / (b - 3.4))) / (a / (margin * margin) + b);
    if (Math.log(bound) <= count * Math.log(mean) - mean - logFactorial(count)) return count;
  }
}
