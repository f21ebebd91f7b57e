/** Four decimals, none from 1,000 on, or an exponent where decimals would say little. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-3 || size >= 1e6) ? value.toExponential(2) : value.toFixed(size < 1000 ? 4 : 0);
}

/** `loss 0.1234  accuracy 0.9000`. */
export function formatScores(scores: Readonly<Record<string, number>>): string {
  return Object.entries(scores)
    .map(([name, value]) => `${name} ${formatNumber(value)}`)
    .join("  ");
}
