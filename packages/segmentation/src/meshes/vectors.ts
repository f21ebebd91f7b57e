/** Three numbers: a position, a direction or a colour. */
export type Vector = [number, number, number];

/** Row `row` of an array of three columns. */
export function vectorAt(values: ArrayLike<number>, row: number): Vector {
  return [values[3 * row], values[3 * row + 1], values[3 * row + 2]];
}

export function subtract(a: Vector, b: Vector): Vector {
  return [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
}

export function cross(a: Vector, b: Vector): Vector {
  return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
}

export function dot(a: Vector, b: Vector): number {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

export function norm(a: Vector): number {
  return Math.sqrt(dot(a, a));
}

/** `a` at length 1; zero stays zero. */
export function unit(a: Vector): Vector {
  const length = norm(a) || 1;
  return [a[0] / length, a[1] / length, a[2] / length];
}

/** The box around an array of three columns. */
export function boundsOf(values: ArrayLike<number>): { low: Vector; high: Vector; centre: Vector } {
  const low: Vector = [Infinity, Infinity, Infinity];
  const high: Vector = [-Infinity, -Infinity, -Infinity];
  for (let at = 0; at < values.length; at++) {
    if (values[at] < low[at % 3]) low[at % 3] = values[at];
    if (values[at] > high[at % 3]) high[at % 3] = values[at];
  }
  return { low, high, centre: low.map((value, axis) => (value + high[axis]) / 2) as Vector };
}

/** The mean row of an array of three columns. */
export function meanOf(values: ArrayLike<number>): Vector {
  const mean: Vector = [0, 0, 0];
  for (let at = 0; at < values.length; at++) mean[at % 3] += (3 * values[at]) / values.length;
  return mean;
}
