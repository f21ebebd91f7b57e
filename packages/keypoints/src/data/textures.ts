import { ConfigError, createRng, type Rng, randomBetween } from "treadle";
import {
  createImage,
  drawCircle,
  drawLine,
  type Image,
  listImages,
  readImage,
  readImageSize,
  resizeImage,
} from "treadle/media";

/** A numbered set of pictures. Each comes at full and at half size. */
export interface Textures {
  readonly count: number;
  get(index: number): Promise<readonly [full: Image, half: Image]>;
}

const SMALLEST_SIDE = 16;
const CACHE_BYTES = 256 * 2 ** 20;

/** The photographs of a folder and its subfolders, or of a list, shrunk so that the shorter side is `side` at most. */
export async function photographTextures(images: string | readonly string[], side: number): Promise<Textures> {
  const refuse = (error: Error): never => {
    throw new ConfigError(`images: ${error.message}`, { cause: error });
  };
  const paths = typeof images === "string" ? await listImages(images, { recursive: true }).catch(refuse) : images;
  if (paths.length === 0)
    throw new ConfigError(`images: expected PNG, JPEG, WebP, TIFF, GIF or AVIF files in ${images}; found none.`);
  for (const path of paths) {
    const { width, height } = await readImageSize(path).catch(refuse);
    if (Math.min(width, height) >= SMALLEST_SIDE) continue;
    throw new ConfigError(
      `images: expected ${SMALLEST_SIDE} pixels a side or more; ${path} is ${width} by ${height}. Leave it out.`,
    );
  }
  return cached(paths.length, async (index) => shrink(await readImage(paths[index]), side));
}

/** `count` pictures of overlapping shapes, which follow from `seed`. */
export function generatedTextures(count: number, side: number, seed: number): Textures {
  return cached(count, async (index) => deadLeaves(createRng("texture", seed, index), side));
}

function shrink(image: Image, side: number): Image {
  const [height, width] = image.shape;
  const scale = side / Math.min(height, width);
  return scale >= 1
    ? image
    : resizeImage(image, { height: Math.round(height * scale), width: Math.round(width * scale) });
}

/** Keeps what has been made until the cache is full. Under shuffling, no choice of what to keep does better. */
function cached(count: number, make: (index: number) => Promise<Image>): Textures {
  const kept = new Map<number, Promise<readonly [Image, Image]>>();
  let bytes = 0;
  const load = async (index: number): Promise<readonly [Image, Image]> => {
    const full = await make(index);
    const half = shrink(full, Math.min(full.shape[0], full.shape[1]) / 2);
    if (bytes < CACHE_BYTES) bytes += full.data.byteLength + half.data.byteLength;
    else kept.delete(index);
    return [full, half];
  };
  return {
    count,
    get(index) {
      const levels = kept.get(index) ?? load(index);
      kept.set(index, levels);
      return levels;
    },
  };
}

/** Discs and bars from large to small, whose sizes follow a power law, as in natural images (Lee et al., 2001). */
function deadLeaves(rng: Rng, side: number): Image {
  const color = (): number[] => {
    const gray = randomBetween(rng, 0.1, 0.8);
    return [0, 1, 2].map(() => gray + randomBetween(rng, -0.15, 0.15));
  };
  const image = createImage({ width: side, height: side, fill: color() });
  const count = Math.ceil(side ** 2 / 120);
  for (let shape = 1; shape <= count; shape++) {
    const radius = Math.min(side / 4, 2 * Math.sqrt(count / shape));
    const [x, y, angle] = [side * rng(), side * rng(), Math.PI * rng()];
    const [dx, dy] = [2 * radius * Math.cos(angle), 2 * radius * Math.sin(angle)];
    const look = { color: color(), opacity: randomBetween(rng, 0.4, 1) };
    if (rng() < 0.5) drawCircle(image, [x, y], { ...look, radius, filled: true });
    else
      drawLine(image, [x - dx, y - dy], [x + dx, y + dy], { ...look, thickness: radius * randomBetween(rng, 0.3, 1) });
  }
  return image;
}
