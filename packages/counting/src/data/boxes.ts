import { cropImage, type Image, type Point, type Region, resizeImage } from "treadle/media";

/** A rectangle of pixels, both ends included. */
export type Box = readonly [y1: number, x1: number, y2: number, x2: number];

/** A picture, a point on each object to count, and boxes around some of those. */
export interface Scene {
  image: Image;
  points: readonly Point[];
  boxes: readonly Box[];
}

const inside = (value: number, size: number): number => Math.max(0, Math.min(size - 1, Math.floor(value)));

/** The pixel that holds a point, or the nearest one of the image. */
export function pixelOf([x, y]: Point, height: number, width: number): Point {
  return [inside(x, width), inside(y, height)];
}

export function clampBox([y1, x1, y2, x2]: Box, height: number, width: number): Box {
  return [inside(y1, height), inside(x1, width), inside(y2, height), inside(x2, width)];
}

export function regionOf([y1, x1, y2, x2]: Box): Region {
  return { left: x1, top: y1, width: x2 - x1 + 1, height: y2 - y1 + 1 };
}

/** Refuses a box that is inside out, or that misses the image: it was drawn on another, or its axes are swapped. */
export function checkBoxes({ image, boxes }: Pick<Scene, "image" | "boxes">, where: string): void {
  const [height, width] = image.shape;
  for (const [index, box] of boxes.entries()) {
    if (Array.isArray(box) && box.length === 4 && box.every(Number.isFinite)) {
      const [y1, x1, y2, x2] = box;
      if (y1 <= y2 && x1 <= x2 && y2 >= 0 && x2 >= 0 && y1 < height && x1 < width) continue;
    }
    throw new RangeError(
      `${where}: expected box ${index} as [y1, x1, y2, x2] on an image ${height} high and ${width} wide; ` +
        `got ${JSON.stringify(box)}.`,
    );
  }
}

/** The scene at another size, with its points and boxes cut to whole pixels inside it. */
export function resizeScene({ image, points, boxes }: Scene, height: number, width: number): Scene {
  const [down, across] = [height / image.shape[0], width / image.shape[1]];
  return {
    image: down === 1 && across === 1 ? image : resizeImage(image, { height, width }),
    points: points.map(([x, y]) => pixelOf([x * across, y * down], height, width)),
    boxes: boxes.map(([y1, x1, y2, x2]) => clampBox([y1 * down, x1 * across, y2 * down, x2 * across], height, width)),
  };
}

/** What lies in each box, as a square. */
export function cutExemplars({ image, boxes }: Pick<Scene, "image" | "boxes">, size: number): Image[] {
  return boxes.map((box) => resizeImage(cropImage(image, regionOf(box)), { width: size, height: size }));
}

/** The pixels of equal images one after another, with room for `slots` of them. */
export function stackImages(images: readonly Image[], size: number, slots = images.length): Float32Array {
  const data = new Float32Array(slots * size * size * 3);
  for (const [at, image] of images.entries()) data.set(image.data, at * image.data.length);
  return data;
}
