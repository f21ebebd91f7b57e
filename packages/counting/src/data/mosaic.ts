import { type Rng, randomInteger } from "treadle/data";
import { createImage, type Image, type Point, resizeImage } from "treadle/media";
import { type Marked, pointsWithin, randomSquare } from "./augment.js";

/** From this many objects on, an image makes a mosaic by itself. */
const CROWDED = 70;

/** Where a mosaic's tiles come from. Every image is at least `size` on both sides. */
export interface MosaicSources {
  own: Marked;
  /** Another training image, with points only if they are of the same class. Absent when classes are not known. */
  other?(): Promise<Marked>;
}

/** Four random squares in two rows, with blended seams. `mixed` tells that other images took part. */
export async function mosaic(
  { own, other }: MosaicSources,
  size: number,
  rng: Rng,
): Promise<Marked & { mixed: boolean }> {
  const between = (low: number, high: number): number => {
    const [from, to] = [low, high].map((at384) => Math.max(1, Math.round((at384 * size) / 384)));
    return randomInteger(rng, from, to + 1);
  };
  const drawOther = own.points.length < CROWDED ? other : undefined;
  const ownTile = drawOther && rng() < 0.05 ? -1 : randomInteger(rng, 0, 4);
  const blend = between(10, 20);
  const half = Math.ceil(size / 2);
  const side = half + 2 * blend;
  const image = createImage({ width: size, height: size });
  const points: Point[] = [];
  for (let tile = 0; tile < 4; tile++) {
    const source = drawOther && tile !== ownTile ? await drawOther() : own;
    const cut = between(drawOther ? 250 : 150, 384);
    const square = randomSquare(source, cut, rng);
    const [left, top] = [(tile % 2) * half, Math.floor(tile / 2) * half];
    addTile(image, resizeImage(square.image, { width: side, height: side }), { left, top, half, blend });
    // The margin that fades under a neighbour is that neighbour's to count.
    const scale = (at: number): number => Math.floor(((at + 0.5) * side) / cut) - blend;
    const scaled = square.points.map(([x, y]): Point => [scale(x), scale(y)]);
    for (const [x, y] of pointsWithin(scaled, half, half)) points.push([x + left, y + top]);
  }
  return { image, points: pointsWithin(points, size, size), mixed: drawOther !== undefined };
}

/** Adds a tile that overhangs its quarter by `blend`, with weights that fall linearly across the seams. */
function addTile(
  image: Image,
  tile: Image,
  { left, top, half, blend }: Record<"left" | "top" | "half" | "blend", number>,
): void {
  const [size, side] = [image.shape[0], tile.shape[0]];
  const share = (at: number, start: number): number => {
    const second = Math.min(1, Math.max(0, (at + 0.5 - half + blend) / (2 * blend)));
    return start === 0 ? 1 - second : second;
  };
  for (let y = Math.max(0, top - blend); y < Math.min(size, top + half + blend); y++) {
    for (let x = Math.max(0, left - blend); x < Math.min(size, left + half + blend); x++) {
      const weight = share(y, top) * share(x, left);
      const [to, from] = [(y * size + x) * 3, ((y - top + blend) * side + x - left + blend) * 3];
      for (let channel = 0; channel < 3; channel++) image.data[to + channel] += weight * tile.data[from + channel];
    }
  }
}
