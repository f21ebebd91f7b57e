/** A position in pixels. Whole numbers are the centres of pixels, and (0, 0) is the top left one. */
export type Point = readonly [x: number, y: number];

/** A 3 by 3 matrix, row by row, that takes (x, y, 1) to another position. */
export type Homography = readonly number[];

/** Where a homography takes a point. */
export function transformPoint(m: Homography, [x, y]: Point): [x: number, y: number] {
  const w = m[6] * x + m[7] * y + m[8];
  return [(m[0] * x + m[1] * y + m[2]) / w, (m[3] * x + m[4] * y + m[5]) / w];
}

/** The inverse of a 3 by 3 matrix. */
export function invertHomography(matrix: Homography): number[] {
  const [a, b, c, d, e, f, g, h, i] = matrix;
  const determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g);
  if (matrix.length !== 9 || determinant === 0 || !Number.isFinite(determinant)) {
    throw new RangeError(`Expected the 9 numbers of a matrix that has an inverse; got [${matrix.join(", ")}].`);
  }
  const rows = [
    [e * i - f * h, c * h - b * i, b * f - c * e],
    [f * g - d * i, a * i - c * g, c * d - a * f],
    [d * h - e * g, b * g - a * h, a * e - b * d],
  ];
  return rows.flat().map((value) => value / determinant);
}

/** The product of 3 by 3 matrices: the last is applied first. */
export function multiplyHomographies(...matrices: Homography[]): number[] {
  return matrices.reduce<number[]>(
    (left, right) =>
      left.map((_, at) => {
        const [row, column] = [at - (at % 3), at % 3];
        return left[row] * right[column] + left[row + 1] * right[column + 3] + left[row + 2] * right[column + 6];
      }),
    [1, 0, 0, 0, 1, 0, 0, 0, 1],
  );
}

/** Options of {@link affineHomography}. Angles are in degrees, and a positive rotation looks clockwise. */
export interface AffineOptions {
  /** The point that stays in place before the shift; for an image, `[(width - 1) / 2, (height - 1) / 2]`. */
  center?: Point;
  rotate?: number;
  scale?: number | Point;
  shear?: Point;
  translate?: Point;
}

/** Scales, shears and rotates about a centre, and then shifts. */
export function affineHomography(options: AffineOptions): number[] {
  const { center = [0, 0], rotate = 0, scale = 1, shear = [0, 0], translate = [0, 0] } = options;
  const [angle, shearX, shearY] = [rotate, ...shear].map((degrees) => (degrees * Math.PI) / 180);
  const [scaleX, scaleY] = typeof scale === "number" ? [scale, scale] : scale;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return multiplyHomographies(
    [cos, -sin, center[0] + translate[0], sin, cos, center[1] + translate[1], 0, 0, 1],
    [1, Math.tan(shearX), 0, Math.tan(shearY), 1, 0, 0, 0, 1],
    [scaleX, 0, -scaleX * center[0], 0, scaleY, -scaleY * center[1], 0, 0, 1],
  );
}

/** The homography that takes four points, no three in a line, to four others. */
export function homographyFromPoints(from: readonly Point[], to: readonly Point[]): number[] {
  if (from.length !== 4 || to.length !== 4) {
    throw new RangeError(`Expected four points on each side; got ${from.length} and ${to.length}.`);
  }
  const matrix = multiplyHomographies(fromBasis(to), invertHomography(fromBasis(from)));
  return matrix.map((value) => value / (matrix[8] || 1));
}

/** The matrix that takes the three unit vectors and (1, 1, 1) to four points. */
function fromBasis([p, q, r, [x, y]]: readonly Point[]): number[] {
  const corners = [p[0], q[0], r[0], p[1], q[1], r[1], 1, 1, 1];
  const inverse = invertHomography(corners);
  return corners.map((value, at) => {
    const row = 3 * (at % 3);
    return value * (inverse[row] * x + inverse[row + 1] * y + inverse[row + 2]);
  });
}
