import { ConfigError, type PointRows } from "treadle";

/** Points in space: x, y and z of each in turn. */
export interface Cloud {
  data: Float64Array;
  shape: [points: number, 3];
}

/** A 3 by 3 matrix, row by row. */
export type Matrix = readonly number[];

export function cloudOf(data: Float64Array): Cloud {
  return { data, shape: [data.length / 3, 3] };
}

/** A checked copy. */
export function toCloud(points: PointRows, name: string): Cloud {
  const rows = Array.isArray(points) ? (points as ArrayLike<number>[]) : undefined;
  const { data, shape } = rows
    ? {
        data: rows.flatMap((row) => Array.from(row)),
        shape: [rows.length, (rows.find((row) => row.length !== 3) ?? [0, 0, 0]).length],
      }
    : ((points ?? {}) as { data?: ArrayLike<number>; shape?: number[] });
  if (shape?.length !== 2 || shape[0] === 0 || shape[1] !== 3 || data?.length !== shape[0] * 3) {
    throw new ConfigError(
      `${name}: expected one or more points, as rows of [x, y, z] or { data, shape: [points, 3] }; got the shape [${shape?.join(", ") ?? ""}].`,
    );
  }
  const values = Float64Array.from(data);
  const bad = values.findIndex((value) => !Number.isFinite(value));
  if (bad >= 0)
    throw new ConfigError(`${name}[${Math.floor(bad / 3)}]: expected finite coordinates; got ${values[bad]}.`);
  return cloudOf(values);
}

export function centreOf({ data, shape }: Cloud): number[] {
  const sum = [0, 0, 0];
  for (let at = 0; at < data.length; at++) sum[at % 3] += data[at];
  return sum.map((total) => total / shape[0]);
}

/** The lowest and the highest value of each coordinate. */
export function boundsOf({ data }: Cloud, axis: number): [number, number] {
  let low = Number.POSITIVE_INFINITY;
  let high = Number.NEGATIVE_INFINITY;
  for (let at = axis; at < data.length; at += 3) {
    if (data[at] < low) low = data[at];
    if (data[at] > high) high = data[at];
  }
  return [low, high];
}

/** What normalizing divides by: the larger extent in x and y, which are those that a picture shows. */
export function sizeOf(cloud: Cloud): number {
  const [[left, right], [top, bottom]] = [boundsOf(cloud, 0), boundsOf(cloud, 1)];
  return Math.max(right - left, bottom - top) + 1e-7;
}

/** Each point multiplied by `m`, written to `into`. */
export function multiply({ data }: Cloud, m: Matrix, into: Float64Array = new Float64Array(data.length)): Cloud {
  for (let at = 0; at < data.length; at += 3) {
    const x = data[at];
    const y = data[at + 1];
    const z = data[at + 2];
    into[at] = m[0] * x + m[1] * y + m[2] * z;
    into[at + 1] = m[3] * x + m[4] * y + m[5] * z;
    into[at + 2] = m[6] * x + m[7] * y + m[8] * z;
  }
  return cloudOf(into);
}

/** A copy with its mean at the origin, and with the larger of its extents in x and y scaled to 1. */
export function normalizeCloud(points: PointRows): Cloud {
  const cloud = toCloud(points, "points");
  const [centre, size] = [centreOf(cloud), sizeOf(cloud)];
  return cloudOf(cloud.data.map((value, at) => (value - centre[at % 3]) / size));
}

export function mean(values: Float64Array): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}
