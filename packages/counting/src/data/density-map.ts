import { createImage, type Image, type Point } from "treadle/media";
import { pixelOf } from "./boxes.js";

/** What one object adds to the sum of a density map. */
export const DENSITY_SCALE = 60;

/** Options of {@link densityMap}. */
export interface DensityOptions {
  height: number;
  width: number;
  /** Of the Gaussian, in pixels. Default 1. */
  sigma?: number;
  /** Where the Gaussian is cut off. Default: 4 sigma, rounded. */
  radius?: number;
}

/**
 * A map of one channel with a Gaussian on each point's pixel. It sums to 60 times the number of points, wherever they
 * lie: borders reflect, points on one pixel add up, and a point outside counts at the nearest pixel.
 */
export function densityMap(points: readonly Point[], options: DensityOptions): Image {
  const { height, width, sigma = 1, radius = Math.round(4 * sigma) } = options;
  if (!(sigma >= 0 && Number.isInteger(radius) && radius >= 0 && radius <= 1024)) {
    throw new RangeError(`Expected sigma >= 0 and a whole radius up to 1024; got ${sigma} and ${radius}.`);
  }
  const bell = Array.from({ length: 2 * radius + 1 }, (_, tap) =>
    tap === radius ? 1 : Math.exp(-((tap - radius) ** 2) / (2 * sigma ** 2)),
  );
  const scale = DENSITY_SCALE / bell.reduce((sum, weight) => sum + weight) ** 2;
  const map = createImage({ height, width, channels: 1 });
  // Points are few and pixels many, so this is far less work than blurring the map.
  for (const point of points) {
    if (!Number.isFinite(point[0] + point[1])) throw new RangeError(`Expected a point [x, y]; got [${point}].`);
    const [x, y] = pixelOf(point, height, width);
    const columns = bell.map((_, tap) => reflect(x + tap - radius, width));
    for (const [down, weight] of bell.entries()) {
      const row = reflect(y + down - radius, height) * width;
      for (let tap = 0; tap < bell.length; tap++) map.data[row + columns[tap]] += scale * weight * bell[tap];
    }
  }
  return map;
}

/** Folds a position back inside `size`, repeating the edge. */
function reflect(at: number, size: number): number {
  const folded = (at < 0 ? -at - 1 : at) % (2 * size);
  return folded < size ? folded : 2 * size - 1 - folded;
}
