import type { Point } from "./homography.js";
import { type Color, clamp, colorValues, type Image, type Region, sizeOf } from "./image.js";

/** How a shape is drawn. */
export interface Stroke {
  /** White by default. */
  color?: Color;
  /** In pixels; 1 by default. */
  thickness?: number;
  /** 1 by default. */
  opacity?: number;
}

type Span = readonly [from: number, to: number];

/** Mixes the stroke's colour into the pixels of `rows`, each by its `coverage`. */
export function paint(
  image: Image,
  { color = 1, opacity = 1 }: Stroke,
  shape: { rows: Span; columns(y: number): Span; coverage(x: number, y: number): number },
): void {
  const [height, width, channels] = sizeOf(image);
  const values = colorValues(color, channels);
  for (let y = Math.max(0, Math.ceil(shape.rows[0])); y <= Math.min(height - 1, shape.rows[1]); y++) {
    const [from, to] = shape.columns(y);
    for (let x = Math.max(0, Math.ceil(from)); x <= Math.min(width - 1, to); x++) {
      const share = opacity * clamp(shape.coverage(x, y));
      for (let channel = 0, at = (y * width + x) * channels; share > 0 && channel < channels; channel++, at++) {
        image.data[at] += share * (values[channel] - image.data[at]);
      }
    }
  }
}

/** Draws a smooth line, in place. */
export function drawLine(image: Image, [x0, y0]: Point, [x1, y1]: Point, stroke: Stroke = {}): void {
  const reach = ((stroke.thickness ?? 1) + 1) / 2;
  const [dx, dy] = [x1 - x0, y1 - y0];
  paint(image, stroke, {
    rows: [Math.min(y0, y1) - reach, Math.max(y0, y1) + reach],
    columns(y) {
      const ends = dy === 0 ? [x0, x1] : [y - reach, y + reach].map((edge) => x0 + dx * clamp((edge - y0) / dy));
      return [Math.min(...ends) - reach, Math.max(...ends) + reach];
    },
    coverage(x, y) {
      const along = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1));
      return reach - Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
    },
  });
}

/** Draws a smooth ring, or with `filled` a disc, in place. */
export function drawCircle(
  image: Image,
  [centreX, centreY]: Point,
  { radius = 3, filled = false, ...stroke }: Stroke & { radius?: number; filled?: boolean } = {},
): void {
  const reach = filled ? 0.5 : ((stroke.thickness ?? 1) + 1) / 2;
  paint(image, stroke, {
    rows: [centreY - radius - reach, centreY + radius + reach],
    columns: () => [centreX - radius - reach, centreX + radius + reach],
    coverage(x, y) {
      const outward = Math.hypot(x - centreX, y - centreY) - radius;
      return reach - (filled ? outward : Math.abs(outward));
    },
  });
}

/** Draws the outermost pixels of a region, or with `filled` all of them, in place. */
export function drawBox(
  image: Image,
  region: Region,
  { filled = false, ...stroke }: Stroke & { filled?: boolean } = {},
): void {
  const [left, top] = [Math.round(region.left), Math.round(region.top)];
  const [right, bottom] = [Math.round(region.left + region.width) - 1, Math.round(region.top + region.height) - 1];
  paint(image, stroke, {
    rows: [top, bottom],
    columns: () => [left, right],
    coverage: (x, y) => (filled ? 1 : (stroke.thickness ?? 1) - Math.min(x - left, right - x, y - top, bottom - y)),
  });
}
