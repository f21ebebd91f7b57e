import { type Rng, randomBetween } from "treadle";
import { createImage, type Image, invertHomography, multiplyHomographies, warpImage } from "treadle/media";

/** A point X of the world is at `rotation` X + `translation` for the camera. */
interface Viewpoint {
  rotation: number[];
  translation: number[];
}

/** A picture that lies square to the world's z axis. */
interface Plane {
  texture: Image;
  texelsPerUnit: number;
  /** Where its first texel is in the world. */
  origin: number[];
  /** How many texels inside the plane's outline a position of the texture is; negative outside. */
  inside(x: number, y: number): number;
}

/** The picture in the plane z = 0. */
export function wholePicture(texture: Image, texelsPerUnit: number): Plane {
  const [rows, columns] = texture.shape;
  return { texture, texelsPerUnit, origin: [0, 0, 0], inside: (x, y) => Math.min(x, y, columns - 1 - x, rows - 1 - y) };
}

/** A wavy strip of the picture, which passes near `centre`, between the cameras and the plane z = 0. */
export function strip(texture: Image, centre: readonly number[], texelsPerUnit: number, rng: Rng): Plane {
  const [y0, x0] = [rng() * texture.shape[0], rng() * texture.shape[1]];
  const origin = [x0, y0].map((texel, axis) => centre[axis] + randomBetween(rng, -0.25, 0.25) - texel / texelsPerUnit);
  const angle = Math.PI * rng();
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const halfWidth = randomBetween(rng, 0.04, 0.14) * texelsPerUnit;
  const bend = randomBetween(rng, 2, 10) / texelsPerUnit;
  return {
    texture,
    texelsPerUnit,
    origin: [...origin, -randomBetween(rng, 0.15, 0.3)],
    inside(x, y) {
      const along = (x - x0) * cos + (y - y0) * sin;
      return halfWidth - Math.abs((y - y0) * cos - (x - x0) * sin + 0.5 * halfWidth * Math.sin(bend * along));
    },
  };
}

/** Draws planes from the farthest to the nearest. Around the first one its picture is mirrored, at an unknown depth. */
export function renderPlanes(
  planes: readonly Plane[],
  { rotation, translation }: Viewpoint,
  intrinsics: readonly number[],
  size: number,
): { image: Image; depth: Image } {
  const square = { width: size, height: size };
  const image = createImage(square);
  const depth = createImage({ ...square, channels: 1 });
  for (const [layer, { texture, texelsPerUnit, origin, inside }] of planes.entries()) {
    const corner = rotate(rotation, origin).map((value, axis) => value + translation[axis]);
    const toCamera = rotation.map((value, at) => (at % 3 === 2 ? corner[(at - 2) / 3] : value / texelsPerUnit));
    const homography = multiplyHomographies(intrinsics, toCamera);
    const { data } = warpImage(texture, homography, { ...square, border: "reflect" });
    // The inverse takes a pixel to its texel divided by its depth.
    const m = invertHomography(homography);
    for (let row = 0, at = 0; row < size; row++) {
      for (let column = 0; column < size; column++, at++) {
        const z = 1 / (m[6] * column + m[7] * row + m[8]);
        const margin =
          z > 0 ? inside(z * (m[0] * column + m[1] * row + m[2]), z * (m[3] * column + m[4] * row + m[5])) : -1;
        if (margin >= 0) depth.data[at] = z;
        const cover = layer === 0 ? 1 : Math.min(1, margin + 0.5);
        if (cover > 0)
          for (let value = 3 * at; value < 3 * at + 3; value++)
            image.data[value] += cover * (data[value] - image.data[value]);
      }
    }
  }
  return { image, depth };
}

export function rotate(m: readonly number[], [x, y, z]: readonly number[]): number[] {
  return [0, 3, 6].map((at) => m[at] * x + m[at + 1] * y + m[at + 2] * z);
}
