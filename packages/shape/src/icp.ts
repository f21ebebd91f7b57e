import { SpatialIndex } from "treadle";
import { type Cloud, centreOf, cloudOf, type Matrix, multiply } from "./cloud.js";

const ROUNDS = 50;
const SWEEPS = 12;

/** The unit eigenvector of a symmetric matrix's largest eigenvalue, by Jacobi's rotations. `a` is overwritten. */
function leadingEigenvector(a: number[][]): number[] {
  const vectors = a.map((row, i) => row.map((_, j): number => (i === j ? 1 : 0)));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (let p = 0; p < a.length; p++) {
      for (let q = p + 1; q < a.length; q++) {
        if (a[p][q] === 0) continue;
        const angle = Math.atan((2 * a[p][q]) / (a[q][q] - a[p][p])) / 2;
        const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
        const turn = (x: number, y: number): [number, number] => [cos * x - sin * y, sin * x + cos * y];
        for (const row of [...a, ...vectors]) [row[p], row[q]] = turn(row[p], row[q]);
        for (const j of a.keys()) [a[p][j], a[q][j]] = turn(a[p][j], a[q][j]);
      }
    }
  }
  const largest = [...a.keys()].reduce((best, at) => (a[at][at] > a[best][best] ? at : best));
  return vectors.map((row) => row[largest]);
}

/** The rotation that best takes centred points onto their centred partners, as a quaternion (Horn, 1987): never a mirroring. */
function bestRotation({ data: from }: Cloud, { data: to }: Cloud): Matrix {
  const sums = new Float64Array(9);
  for (let at = 0; at < from.length; at += 3) {
    for (let i = 0; i < 3; i++) for (let j = 0; j < 3; j++) sums[3 * i + j] += from[at + i] * to[at + j];
  }
  const [xx, xy, xz, yx, yy, yz, zx, zy, zz] = sums;
  const [w, x, y, z] = leadingEigenvector([
    [xx + yy + zz, yz - zy, zx - xz, xy - yx],
    [yz - zy, xx - yy - zz, xy + yx, zx + xz],
    [zx - xz, xy + yx, yy - xx - zz, yz + zy],
    [xy - yx, zx + xz, yz + zy, zz - xx - yy],
  ]);
  return [
    [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
    [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
    [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
  ].flat();
}

function shifted({ data }: Cloud, by: number[], sign: number): Cloud {
  return cloudOf(data.map((value, at) => value + sign * by[at % 3]));
}

/** `moving`, turned and shifted onto `fixed` by 50 rounds of rigid iterative closest points. */
export function alignByIcp(moving: Cloud, fixed: Cloud): Cloud {
  const index = new SpatialIndex(fixed);
  let cloud = moving;
  let earlier: Int32Array | undefined;
  for (let round = 0; round < ROUNDS; round++) {
    const { indices } = index.nearest(cloud);
    // With the same partners, every further round would stand still.
    if (earlier?.every((partner, at) => partner === indices[at])) break;
    earlier = indices;
    const partners = cloudOf(cloud.data.map((_, at) => fixed.data[3 * indices[Math.floor(at / 3)] + (at % 3)]));
    const target = centreOf(partners);
    const centred = shifted(cloud, centreOf(cloud), -1);
    cloud = shifted(multiply(centred, bestRotation(centred, shifted(partners, target, -1))), target, 1);
  }
  return cloud;
}
