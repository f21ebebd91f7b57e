import { z } from "treadle/core";
import { type Rng, randomBetween, randomInteger, randomNormal } from "treadle/data";
import {
  affineHomography,
  colorJitter,
  cropImage,
  flipImage,
  gaussianBlur,
  type Image,
  mapImage,
  type Point,
  resizeImage,
  transformPoint,
  warpImage,
} from "treadle/media";
import type { Scene } from "./boxes.js";

/** How training images vary. The defaults are CounTR's. */
export interface AugmentOptions {
  /** The deviation of Gaussian noise. Default 0.1. */
  noise?: number;
  /** Brightness by 0.25; contrast, saturation and hue by 0.15. Default true. */
  colorJitter?: boolean;
  /** A Gaussian of 7 by 9 pixels, with sigma from 0.1 to 2. Default true. */
  blur?: boolean;
  /** Rotation by 15°, scale 0.8 to 1.2, shear by 10° and a shift by 20%. Default true. */
  affine?: boolean;
  /** The chance of a mirror image. Default 0.5. */
  flip?: number;
  /** The chance of a mosaic in place of all the above. Default 0.25. */
  mosaic?: number;
}

const chance = z.number().min(0).max(1);

export const augmentOptions = z.strictObject({
  noise: chance.default(0.1),
  colorJitter: z.boolean().default(true),
  blur: z.boolean().default(true),
  affine: z.boolean().default(true),
  flip: chance.default(0.5),
  mosaic: chance.default(0.25),
});

/** An image, and its points as whole pixels. */
export type Marked = Pick<Scene, "image" | "points">;

const JITTER = { brightness: 0.25, contrast: 0.15, saturation: 0.15, hue: 0.15 };

const clip = (value: number): number => Math.max(0, Math.min(1, value));

export function pointsWithin(points: readonly Point[], height: number, width: number): Point[] {
  return points.filter(([x, y]) => x >= 0 && y >= 0 && x < width && y < height);
}

/** A random square of the image. */
export function randomSquare({ image, points }: Marked, size: number, rng: Rng): Marked {
  const top = randomInteger(rng, 0, image.shape[0] - size + 1);
  const left = randomInteger(rng, 0, image.shape[1] - size + 1);
  const moved = points.map(([x, y]): Point => [x - left, y - top]);
  return { image: cropImage(image, { left, top, width: size, height: size }), points: pointsWithin(moved, size, size) };
}

/** Everything but the mosaic, ending in a random square of `size`. */
export function augment(marked: Marked, size: number, options: Required<AugmentOptions>, rng: Rng): Marked {
  let { image, points } = marked;
  if (options.noise > 0) image = mapImage(image, (value) => clip(randomNormal(rng, value, options.noise)));
  if (options.colorJitter) image = colorJitter(image, JITTER, rng);
  if (options.blur)
    image = gaussianBlur(image, { sigma: randomBetween(rng, 0.1, 2), radius: [3, 4], border: "reflect" });
  if (options.affine) ({ image, points } = randomAffine({ image, points }, rng));
  // Mirroring after the crop gives the same distribution for less work.
  ({ image, points } = randomSquare({ image, points }, size, rng));
  if (rng() >= options.flip) return { image, points };
  return { image: flipImage(image), points: points.map(([x, y]) => [size - 1 - x, y]) };
}

function randomAffine({ image, points }: Marked, rng: Rng): Marked {
  const [height, width] = image.shape;
  const within = (limit: number): number => randomBetween(rng, -limit, limit);
  const matrix = affineHomography({
    center: [(width - 1) / 2, (height - 1) / 2],
    rotate: within(15),
    scale: 1 + within(0.2),
    shear: [within(10), 0],
    translate: [within(0.2 * width), within(0.2 * height)],
  });
  const moved = points.map((point) => transformPoint(matrix, point).map(Math.round) as [number, number]);
  return { image: warpImage(image, matrix), points: pointsWithin(moved, height, width) };
}

/** For pre-training: 20% to 100% of the area with sides from 3:4 to 4:3, as a square, mirrored half the time. */
export function randomResizedCrop(image: Image, size: number, rng: Rng): Image {
  const [rows, columns] = image.shape;
  // Should no draw fit, the largest part that has an allowed shape.
  let [height, width] = [Math.min(rows, Math.round((columns * 4) / 3)), Math.min(columns, Math.round((rows * 4) / 3))];
  for (let attempt = 0; attempt < 10; attempt++) {
    const area = rows * columns * randomBetween(rng, 0.2, 1);
    const ratio = (4 / 3) ** randomBetween(rng, -1, 1);
    const [high, wide] = [area / ratio, area * ratio].map((square) => Math.max(1, Math.round(Math.sqrt(square))));
    if (high > rows || wide > columns) continue;
    [height, width] = [high, wide];
    break;
  }
  const [top, left] = [randomInteger(rng, 0, rows - height + 1), randomInteger(rng, 0, columns - width + 1)];
  const part = cropImage(image, { left, top, width, height });
  const square = mapImage(resizeImage(part, { width: size, height: size, method: "bicubic" }), clip);
  return rng() < 0.5 ? flipImage(square) : square;
}
