import { createImage, cropImage, type Image, type Region, resizeImage } from "treadle/media";

/** Gives the map, of one channel, of an image. */
export type Predict = (image: Image) => Promise<Image>;

/** Where windows start: every third of a window while they fit, and one flush with the right edge if columns remain. */
export function windowStarts(width: number, size: number): number[] {
  const starts = [0];
  while ((starts.at(-1) as number) + size < width) {
    starts.push(Math.min(width - size, (starts.at(-1) as number) + Math.ceil(size / 3)));
  }
  return starts;
}

/** Runs square windows along an image. Where one overlaps those before, old and new are averaged. */
export async function slideWindows(image: Image, predict: Predict): Promise<Image> {
  const [size, width] = image.shape;
  const map = createImage({ height: size, width, channels: 1 });
  let covered = 0;
  for (const left of windowStarts(width, size)) {
    // A narrow image is padded with black, and the padding's share of the map is left out.
    const { data } = await predict(cropImage(image, { left, top: 0, width: size, height: size }));
    for (let y = 0; y < size; y++) {
      for (let x = left; x < Math.min(width, left + size); x++) {
        const value = data[y * size + x - left];
        map.data[y * width + x] = x < covered ? (map.data[y * width + x] + value) / 2 : value;
      }
    }
    covered = left + size;
  }
  return map;
}

/** Enlarges each of 3 by 3 tiles to the whole image's size, and puts their maps together with their sums kept. */
export async function predictInTiles(image: Image, predict: Predict): Promise<Image> {
  const [height, width] = image.shape;
  const map = createImage({ height, width, channels: 1 });
  const third = (index: number, length: number): number => Math.round((index * length) / 3);
  for (let tile = 0; tile < 9; tile++) {
    const [row, column] = [Math.floor(tile / 3), tile % 3];
    const [top, left] = [third(row, height), third(column, width)];
    const region = { top, left, height: third(row + 1, height) - top, width: third(column + 1, width) - left };
    if (region.height === 0 || region.width === 0) continue;
    gatherInto(map, region, await predict(resizeImage(cropImage(image, region), { height, width })));
  }
  return map;
}

/** Adds each pixel of `large` to the pixel of the region that holds its centre. */
function gatherInto(map: Image, region: Region, large: Image): void {
  const [height, width] = large.shape;
  for (let y = 0; y < height; y++) {
    const row = (region.top + Math.floor(((y + 0.5) * region.height) / height)) * map.shape[1] + region.left;
    for (let x = 0; x < width; x++) {
      map.data[row + Math.floor(((x + 0.5) * region.width) / width)] += large.data[y * width + x];
    }
  }
}
