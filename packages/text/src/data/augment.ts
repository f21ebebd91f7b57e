import { type Rng, randomBetween } from "treadle/data";
import {
  colorJitter,
  gaussianBlur,
  homographyFromPoints,
  type Image,
  type Point,
  resizeImage,
  warpImage,
} from "treadle/media";

/** A random slant, tilt, perspective and bend. All are in shares of the height, so no letter leaves a long word's image. */
export function warpWord(image: Image, strength: number, rng: Rng): Image {
  const [height, width] = image.shape;
  const shift = (share: number): number => randomBetween(rng, -share, share) * strength * height;
  const [slant, tilt, bend] = [shift(0.1), shift(0.06), shift(0.08)];
  const corners: Point[] = [
    [0, 0],
    [width - 1, 0],
    [width - 1, height - 1],
    [0, height - 1],
  ];
  const moved = corners.map(([x, y]): Point => {
    const [across, down] = [x === 0 ? -1 : 1, y === 0 ? -1 : 1];
    const room = 0.04 * strength * height;
    return [x + down * slant + across * room + shift(0.06), y + across * tilt + down * room + shift(0.06)];
  });
  const m = homographyFromPoints(corners, moved);
  const lift = Float32Array.from({ length: width }, (_, x) => bend * Math.cos((2 * Math.PI * x) / width));
  const source = (x: number, y: number): Point => {
    const w = m[6] * x + m[7] * y + m[8];
    return [(m[0] * x + m[1] * y + m[2]) / w, (m[3] * x + m[4] * y + m[5]) / w + lift[x]];
  };
  return warpImage(image, source, { border: "clamp" });
}

/** A copy with noise of the standard deviation `sigma`, clipped to [0, 1]. */
export function addNoise({ data, shape }: Image, sigma: number, rng: Rng): Image {
  const noisy = new Float32Array(data.length);
  // Evenly spread noise takes one draw and no logarithm, and there is a value to draw for every pixel and channel.
  const span = sigma * Math.sqrt(12);
  for (let at = 0; at < data.length; at++) noisy[at] = Math.min(1, Math.max(0, data[at] + (rng() - 0.5) * span));
  return { data: noisy, shape };
}

/** Paints columns `left` to `right` (not included) in one grey, in place. */
export function coverColumns({ data, shape }: Image, [left, right]: readonly [number, number], grey: number): void {
  const [height, width, channels] = shape;
  const [from, to] = [Math.max(0, Math.floor(left)), Math.min(width, Math.ceil(right))];
  for (let row = 0; row < height; row++)
    data.fill(grey, (row * width + from) * channels, (row * width + to) * channels);
}

/** A warp (half of the time); noise, blur and downscaling (a quarter); colour jitter (a quarter). */
export function augmentWord(image: Image, rng: Rng): Image {
  const [height, width] = image.shape;
  let result = rng() < 0.5 ? warpWord(image, 1, rng) : image;
  if (rng() < 0.25) {
    const scale = randomBetween(rng, 0.6, 1);
    result = gaussianBlur(addNoise(result, 0.08 * rng(), rng), { sigma: (rng() * height) / 32 });
    result = resizeImage(result, { height: Math.round(height * scale), width: Math.round(width * scale) });
    result = resizeImage(result, { height, width });
  }
  return rng() < 0.25
    ? colorJitter(result, { brightness: 0.5, contrast: 0.5, saturation: 0.5, hue: 0.1 }, rng)
    : result;
}
