/** Four significant digits. */
export function formatValue(value: number): string {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return value.toExponential(2).replace("e+", "e");
  return Number.isInteger(value) || size >= 1000 ? formatCount(value) : value.toPrecision(4);
}

export function formatCount(count: number): string {
  return Math.round(count).toLocaleString("en-US");
}

/** As short as a round number allows: 0.25, 3e-4, 20k. Beside a tiny tick, the others have an exponent too. */
export function formatTick(value: number, ticks: readonly number[] = [value]): string {
  const size = Math.abs(value);
  const short = (number: number): number => Number(number.toPrecision(10));
  const tiny = size < 1 && ticks.some((tick) => tick !== 0 && Math.abs(tick) < 1e-3);
  if (size !== 0 && (tiny || size >= 1e9)) return short(value).toExponential().replace("e+", "e");
  if (size >= 1e6) return `${short(value / 1e6)}M`;
  return size >= 1e4 ? `${short(value / 1e3)}k` : `${short(value)}`;
}

export function formatSeconds(seconds: number): string {
  if (seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const [whole, minutes] = [Math.round(seconds), Math.round(seconds / 60)];
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
