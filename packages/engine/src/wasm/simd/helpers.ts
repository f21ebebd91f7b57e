/** Functions that the other kernels call. The elementary ones are within a few units in the last place. */
export const HELPERS = `
function least(a, b): int {
  return a < b ? a : b;
}

// Writes the first count lanes, or all four.
function store(to, values: floats, count) {
  if (count >= 4) floats[to] = values;
  else for (let i = 0; i < count; i += 1) {
    float[to + i] = firstLane(values);
    values = rotate(values);
  }
}

// exp(r) - 1 for |r| <= ln(2) / 2, by Taylor's series.
function smallExpm1(r: floats): floats {
  return r + r * r * (0.5 + r * (${1 / 6} + r * (${1 / 24} + r * (${1 / 120} + r * (${1 / 720} + r * ${1 / 5040})))));
}

function exp(x: floats): floats {
  // Masked logits land here. Underflow is slow on some processors, so it is not computed.
  let vanishes = x < -104;
  x = vanishes ? 0.0 : atMost(x, 89);
  let n = nearest(x * ${Math.LOG2E});
  // ln(2) in two parts, the first of them exact in a float.
  let y = 1 + smallExpm1(x - n * 0.693359375 - n * ${Math.LN2 - 0.693359375});
  // 2^n in two factors, since it can lie just outside a float's range.
  let whole = truncate(n);
  let half = shiftRight(whole, 1);
  y = y * fromBits(shiftLeft(half + 127, 23)) * fromBits(shiftLeft(whole - half + 127, 23));
  return vanishes ? 0.0 : y;
}

function expm1(x: floats): floats {
  return abs(x) < 0.34 ? smallExpm1(x) : exp(x) - 1;
}

function log(x: floats): floats {
  let tiny = x < 1e-30;
  let bits = bitsOf(tiny ? x * ${2 ** 30} : x);
  // x = m 2^e with m between sqrt(1/2) and sqrt(2); then ln(m) = 2 atanh(s).
  let e = shiftRight(bits - ${0x3f3504f3}, 23);
  let m = fromBits(bits - shiftLeft(e, 23));
  let s = (m - 1) / (m + 1);
  let z = s * s;
  let y = 2 * s + s * z * (${2 / 3} + z * (${2 / 5} + z * (${2 / 7} + z * ${2 / 9})));
  let n: floats = e - (tiny & 30);
  y = y + n * ${Math.LN2 - 0.693359375} + n * 0.693359375;
  return x > 0 ? (x == Infinity ? x : y) : (x == 0 ? -Infinity : NaN);
}

function tanh(x: floats): floats {
  let e = expm1(2 * atMost(abs(x), 10));
  let y = e / (e + 2);
  return x < 0 ? neg(y) : y;
}

// Taylor's series near 0, and beyond it formula 7.1.26 of Abramowitz and Stegun.
function erf(x: floats): floats {
  let z = x * x;
  let near = 1 - z * (${1 / 3} - z * (0.1 - z * (${1 / 42} - z * (${1 / 216} - z * ${1 / 1320}))));
  let t = 1 / (1 + 0.3275911 * abs(x));
  let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  let far = 1 - tail * exp(neg(z));
  return z < 0.25 ? x * near * ${2 / Math.sqrt(Math.PI)} : (x < 0 ? neg(far) : far);
}
`;

/** `line(0)` to `line(count - 1)`, for unrolling. */
export function unroll(count: number, line: (index: number) => string, separator = "\n"): string {
  return Array.from({ length: count }, (_, index) => line(index)).join(separator);
}

/** Source for the larger of `best` and the variable `x`, or NaN if either is: a third of the instructions of `max`. */
export function larger(best: string, x: string): string {
  return `fromBits(bitsOf(atLeast(${best}, ${x})) | ${x} != ${x})`;
}
