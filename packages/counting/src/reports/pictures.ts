import {
  createImage,
  drawBox,
  drawText,
  type Image,
  imageGrid,
  mapImage,
  overlayHeatMap,
  resizeImage,
} from "treadle/media";
import { type Box, clampBox, regionOf } from "../data/boxes.js";
import type { CountResult } from "../inference/count-objects.js";

const LEAST_HEIGHT = 256;

/**
 * Zeros of the image's size in three channels, with the outline of each box at 10: added to the image and clipped, they
 * are white. Boxes are clamped to the image. `external` boxes belong to another image, and draw nothing.
 */
export function boxMap(image: Pick<Image, "shape">, boxes: readonly Box[], { external = false } = {}): Image {
  const [height, width] = image.shape;
  const map = createImage({ height, width });
  for (const box of external ? [] : boxes) drawBox(map, regionOf(clampBox(box, height, width)));
  return mapImage(map, (value) => 10 * value);
}

/** Nine equal maps in three rows, resized as one. It is for display, and does not keep their sum. */
export function tileGrid(maps: readonly Image[], { height, width }: { height: number; width: number }): Image {
  const shapes = [...new Set(maps.map(({ shape }) => `[${shape}]`))];
  if (maps.length !== 9 || shapes.length !== 1) {
    throw new RangeError(`Expected nine maps of one shape; got ${maps.length}, of ${shapes.join(" and ") || "none"}.`);
  }
  return resizeImage(imageGrid(maps, { columns: 3, gap: 0 }), { height, width, antialias: false });
}

/** The image with its density in colour, the boxes in white, and the count. A small image is enlarged. */
export async function countOverlay({ image, density, boxes, count }: CountResult): Promise<Image> {
  const zoom = Math.ceil(LEAST_HEIGHT / image.shape[0]);
  const [height, width] = [image.shape[0] * zoom, image.shape[1] * zoom];
  const heat = mapImage(density, (value) => Math.max(0, value));
  const picture = overlayHeatMap(resizeImage(image, { height, width, method: "nearest" }), heat, { opacity: 0.4 });
  for (const box of boxes) {
    const { left, top, width: wide, height: high } = regionOf(box);
    drawBox(picture, { left: left * zoom, top: top * zoom, width: wide * zoom, height: high * zoom });
  }
  await drawText(picture, count.toFixed(1), [7, 7], { size: 20, color: 0 });
  await drawText(picture, count.toFixed(1), [6, 6], { size: 20 });
  return picture;
}
