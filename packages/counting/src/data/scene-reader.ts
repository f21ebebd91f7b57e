import { type Image, readImage } from "treadle/media";
import { checkBoxes, type Scene } from "./boxes.js";
import type { Fsc147Entry } from "./read-fsc147.js";

/** Reads scenes, and keeps the first `cacheMegabytes` of decoded pixels. Callers must not write into them. */
export function sceneReader(cacheMegabytes: number): (entry: Fsc147Entry) => Promise<Scene> {
  const cache = new Map<string, Image>();
  let room = cacheMegabytes * 2 ** 20;
  return async ({ path, points, boxes }) => {
    const image = cache.get(path) ?? (await readImage(path));
    if (!cache.has(path) && image.data.byteLength <= room) {
      cache.set(path, image);
      room -= image.data.byteLength;
    }
    checkBoxes({ image, boxes }, path);
    return { image, points, boxes };
  };
}
