import { createRng, type Dataset, type HostArray, randomBetween } from "treadle";

export const SIDE = 48;

export type Scene = Record<"image" | "depth" | "mask", HostArray>;

const LIGHT = [-0.5, -0.5, Math.SQRT1_2];

/** A clump of matt balls seen from the front, each with its own shade. Where there is none, the depth is NaN. */
export function renderScene(split: string, index: number): Scene {
  const rng = createRng(split, index);
  const between = (low: number, high: number): number => randomBetween(rng, low, high);
  const [image, depth, mask] = [0, Number.NaN, 0].map((fill) => new Float32Array(SIDE * SIDE).fill(fill));
  for (let balls = between(2, 5); balls > 0; balls--) {
    const [x, y, z] = [between(-0.5, 0.5), between(-0.5, 0.5), between(2.9, 3.1)];
    const [radius, shade] = [between(0.25, 0.55), between(0.7, 1)];
    for (let at = 0; at < depth.length; at++) {
      const right = ((2 * (at % SIDE) + 1) / SIDE - 1 - x) / radius;
      const down = ((2 * Math.floor(at / SIDE) + 1) / SIDE - 1 - y) / radius;
      const toward = Math.sqrt(1 - right * right - down * down);
      if (!(toward > 0) || z - radius * toward >= depth[at]) continue;
      depth[at] = z - radius * toward;
      mask[at] = 1;
      image[at] = shade * (0.2 + 0.8 * Math.max(0, right * LIGHT[0] + down * LIGHT[1] + toward * LIGHT[2]));
    }
  }
  const shape = [SIDE, SIDE, 1];
  return { image: { data: image, shape }, depth: { data: depth, shape }, mask: { data: mask, shape } };
}

/** Splits with different names share no scene. */
export function scenes(split: string, length: number): Dataset<Scene> {
  return { length, get: (index) => renderScene(split, index) };
}
