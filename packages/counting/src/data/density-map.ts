import { createImage, gaussianBlur, type Image, type Point } from "treadle/media";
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
export function densityMap(points: readonly Point[], { height, width, sigma = 1, radius }: DensityOptions): Image {
  const map = createImage({ height, width, channels: 1 });
  for (const point of points) {
    if (!Number.isFinite(point[0] + point[1])) throw new RangeError(`Expected a point [x, y]; got [${point}].`);
    const [x, y] = pixelOf(point, height, width);
    map.data[y * width + x] += DENSITY_SCALE;
  }
  return gaussianBlur(map, { sigma, radius, border: "symmetric" });
}
