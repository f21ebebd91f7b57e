/** Maps values to pixels. */
export interface Scale {
  low: number;
  high: number;
  pixel(value: number): number;
  ticks: number[];
}

/** About `count` multiples of 1, 2 or 5 times a power of ten, none closer than `least`. */
export function roundTicks(low: number, high: number, count: number, least = 0): number[] {
  const rough = Math.max(least, high / count - low / count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * ([1, 2, 5].find((factor) => factor * power * 1.4 >= rough) ?? 10);
  const first = Math.ceil(low / gap);
  return Array.from({ length: 2 * count + 2 }, (_, at) => (first + at) * gap).filter((tick) => tick <= high);
}

function logTicks(low: number, high: number): number[] {
  const [from, to] = [Math.log10(low), Math.log10(high)];
  if (to - from < 1) return roundTicks(low, high, 4);
  const powers = roundTicks(Math.floor(from), to, 4, 1).map((exponent) => 10 ** exponent);
  const factors = to - from < 2 ? [1, 2, 5] : to - from < 3 ? [1, 3] : [1];
  return powers
    .flatMap((power) => factors.map((factor) => factor * power))
    .filter((tick) => tick >= low && tick <= high);
}

/** A scale for values from `least` to `most`, with a little room around them, onto pixels from `bottom` to `top`. */
export function valueScale([least, most]: [number, number], [bottom, top]: [number, number], log: boolean): Scale {
  // Halves, so that the distance between the largest numbers is finite.
  const forth = log ? Math.log10 : (value: number): number => value / 2;
  const back = (value: number): number => Math.max(-1e308, Math.min(1e308, log ? 10 ** value : value * 2));
  const room = (forth(most) - forth(least)) * 0.05 || Math.abs(forth(most)) * 0.1 || 0.5;
  const [from, to] = [forth(least) - room, forth(most) + room];
  const [low, high] = [back(from) || Number.MIN_VALUE, back(to)];
  return {
    low,
    high,
    // Browsers drop a path that reaches too far outside.
    pixel: (value) => Math.max(-1e5, Math.min(1e5, bottom + ((forth(value) - from) / (to - from)) * (top - bottom))),
    ticks: log ? logTicks(low, high) : roundTicks(low, high, 4),
  };
}
