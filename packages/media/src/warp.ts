import { type Border, borderIndex } from "./border.js";
import { type Homography, invertHomography, type Point } from "./homography.js";
import { type Color, colorValues, createImage, type Image, sizeOf } from "./image.js";

/** Options of {@link warpImage}. */
export interface WarpOptions {
  /** The size of the result; by default that of the source. */
  width?: number;
  height?: number;
  method?: "bilinear" | "nearest";
  /** `"constant"` by default. */
  border?: Border;
  /** The colour of a constant border. 0 by default. */
  fill?: Color;
}

/**
 * Moves an image's content. `warp` is a homography from source to result, so that `transformPoint` moves labels with
 * the image; or a function that gives, for each position of the result, the position to read in the source.
 */
export function warpImage(
  image: Image,
  warp: Homography | ((x: number, y: number) => Point),
  options: WarpOptions = {},
): Image {
  const [rows, columns, channels] = sizeOf(image);
  const { width = columns, height = rows, method = "bilinear", border = "constant", fill = 0 } = options;
  const result = createImage({ width, height, channels });
  const outside = fill === 0 ? new Array<number>(channels).fill(0) : colorValues(fill, channels);
  const m = typeof warp === "function" ? [] : invertHomography(warp);
  const [from, to] = [image.data, result.data];
  const line = columns * channels;
  for (let row = 0, out = 0; row < height; row++) {
    for (let column = 0; column < width; column++, out += channels) {
      let x: number;
      let y: number;
      if (typeof warp === "function") {
        const point = warp(column, row);
        x = point[0];
        y = point[1];
      } else {
        const w = m[6] * column + m[7] * row + m[8];
        x = (m[0] * column + m[1] * row + m[2]) / w;
        y = (m[3] * column + m[4] * row + m[5]) / w;
      }
      if (!Number.isFinite(x + y)) {
        to.set(outside, out);
        continue;
      }
      if (method === "nearest") [x, y] = [Math.round(x), Math.round(y)];
      const left = Math.floor(x);
      const top = Math.floor(y);
      const right = x - left;
      const down = y - top;
      // Most pixels have four neighbours with some weight inside the image, and need no rule for the border.
      if (right > 0 && down > 0 && left >= 0 && top >= 0 && left + 1 < columns && top + 1 < rows) {
        for (let channel = 0, at = top * line + left * channels; channel < channels; channel++, at++) {
          const above = (1 - right) * from[at] + right * from[at + channels];
          const below = (1 - right) * from[at + line] + right * from[at + line + channels];
          to[out + channel] = (1 - down) * above + down * below;
        }
        continue;
      }
      for (let corner = 0; corner < 4; corner++) {
        const weight = (corner & 1 ? right : 1 - right) * (corner & 2 ? down : 1 - down);
        if (weight === 0) continue;
        const sourceX = borderIndex(left + (corner & 1), columns, border);
        const sourceY = borderIndex(top + (corner >> 1), rows, border);
        const at = sourceX < 0 || sourceY < 0 ? -1 : (sourceY * columns + sourceX) * channels;
        for (let channel = 0; channel < channels; channel++) {
          to[out + channel] += weight * (at < 0 ? outside[channel] : from[at + channel]);
        }
      }
    }
  }
  return result;
}
