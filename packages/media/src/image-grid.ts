import { type Color, createImage, type Image, pasteImage, sizeOf } from "./image.js";

/** Options of {@link imageGrid}. */
export interface GridOptions {
  /** By default as many as make the grid nearly square. */
  columns?: number;
  /** Pixels between the tiles. 2 by default. */
  gap?: number;
  /** Pixels around the whole. 0 by default. */
  margin?: number;
  /** Black by default. */
  background?: Color;
}

/**
 * Lays images out row by row. A column is as wide, and a row as high, as its largest tile. The result is RGB unless
 * all tiles have the same channels.
 */
export function imageGrid(images: readonly Image[], options: GridOptions = {}): Image {
  const { columns = Math.ceil(Math.sqrt(images.length)), gap = 2, margin = 0, background = 0 } = options;
  if (images.length === 0 || !Number.isInteger(columns) || columns < 1) {
    throw new RangeError(`A grid needs at least one image and one column; got ${images.length} and ${columns}.`);
  }
  const widths: number[] = [];
  const heights: number[] = [];
  for (const [at, [height, width]] of images.map(sizeOf).entries()) {
    widths[at % columns] = Math.max(widths[at % columns] ?? 0, width);
    heights[Math.floor(at / columns)] = Math.max(heights[Math.floor(at / columns)] ?? 0, height);
  }
  const start = (sizes: number[], count: number): number =>
    sizes.slice(0, count).reduce((sum, size) => sum + size + gap, margin);
  const grid = createImage({
    width: start(widths, widths.length) - gap + margin,
    height: start(heights, heights.length) - gap + margin,
    channels: images.every(({ shape }) => shape[2] === images[0].shape[2]) ? images[0].shape[2] : 3,
    fill: background,
  });
  for (const [at, image] of images.entries()) {
    pasteImage(grid, image, { left: start(widths, at % columns), top: start(heights, Math.floor(at / columns)) });
  }
  return grid;
}
