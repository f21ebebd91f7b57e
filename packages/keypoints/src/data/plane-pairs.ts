import { DATASETS, type Dataset, parseOptions, type Rng, randomBetween, randomInteger, z } from "treadle";
import { type Image, invertHomography, multiplyHomographies as multiply } from "treadle/media";
import type { PosedPair } from "../geometry.js";
import { sizeSchema } from "./pair-size.js";
import { renderPlanes, rotate, strip, wholePicture } from "./render-planes.js";
import { generatedTextures, photographTextures } from "./textures.js";

/** Options of {@link planePairs}. Angles are in degrees. */
export interface PlanePairsOptions {
  /** A folder of photographs, searched with its subfolders, or a list of files. Default: 64 generated textures. */
  images?: string | readonly string[];
  /** The even side of the square views, 16 to 4,096. Default 480. */
  size?: number;
  /** Pairs in an epoch. Each is drawn afresh, from the pictures in turn. Default: 1,000, or one a picture if that is more. */
  length?: number;
  /** How far each camera leans from the plane's normal, up to 50. Default 30. */
  maxTilt?: number;
  /** How far one camera is turned about its axis against the other. Default 20. */
  maxRoll?: number;
  /** The largest ratio of the cameras' distances. Default 1.3. */
  maxZoom?: number;
  /** The share of pairs in which a strip of another picture hangs in front, and hides part of the plane. Default 0. */
  occlusion?: number;
  /** Chooses the generated textures. Default 0. */
  textureSeed?: number;
}

const planePairsOptions = z.strictObject({
  images: z.union([z.string().min(1), z.array(z.string().min(1)).min(1)]).optional(),
  size: sizeSchema,
  length: z.int().positive().optional(),
  maxTilt: z.number().min(0).max(50).default(30),
  maxRoll: z.number().min(0).max(180).default(20),
  maxZoom: z.number().min(1).max(8).default(1.3),
  occlusion: z.number().min(0).max(1).default(0),
  textureSeed: z.int().min(0).default(0),
});
type Settings = z.output<typeof planePairsOptions>;

/** Pairs made by viewing a picture as a plane from two cameras, which gives exact depth. Beyond the picture it is unknown. */
export async function planePairs(options: PlanePairsOptions = {}): Promise<Dataset<PosedPair>> {
  const settings = parseOptions(planePairsOptions, options, "planePairs");
  const { images, size, textureSeed } = settings;
  const textures =
    images === undefined
      ? generatedTextures(64, 2 * size, textureSeed)
      : await photographTextures(images, Math.max(512, 2 * size));
  const { length = Math.max(1000, textures.count) } = settings;
  return {
    length,
    async get(index, { rng, epoch }) {
      const behind = await textures.get((epoch * length + index) % textures.count);
      const occludes = settings.occlusion > 0 && rng() < settings.occlusion;
      const inFront = occludes ? await textures.get(randomInteger(rng, 0, textures.count)) : undefined;
      return viewTwice(behind, inFront?.[0], settings, rng);
    },
  };
}

function viewTwice(
  levels: readonly [Image, Image],
  inFront: Image | undefined,
  settings: Settings,
  rng: Rng,
): PosedPair {
  const { size, maxTilt, maxRoll, maxZoom } = settings;
  const [height, width] = levels[0].shape;
  const radians = (most: number): number => (randomBetween(rng, -most, most) * Math.PI) / 180;
  // The focal length is `size`, so from a distance of 1 a view spans one unit of the plane, which is `span` texels.
  const widest = Math.min(2.5 * size, 0.8 * Math.min(height, width));
  const span = widest * Math.min(0.8, size / widest) ** rng();
  const centre = [width, height].map((side) => randomBetween(rng, 0.6 * span, side - 0.6 * span) / span);
  const [heading, roll, zoom] = [radians(180), radians(maxRoll), maxZoom ** randomBetween(rng, -0.5, 0.5)];
  const cameras = [-1, 1].map((sign) => {
    const lean = radians(180);
    const rotation = multiply(turn(heading + (sign * roll) / 2 + lean), tilt(radians(maxTilt)), turn(-lean));
    const target = [...centre.map((value) => value + randomBetween(rng, -0.05, 0.05)), 0];
    const [x, y, z] = rotate(rotation, target);
    return { rotation, translation: [-x, -y, zoom ** sign - z] };
  });
  const intrinsics = [size, 0, (size - 1) / 2, 0, size, (size - 1) / 2, 0, 0, 1];
  // Reading every other texel or fewer would alias.
  const texture = levels[span > 1.5 * size ? 1 : 0];
  const planes = [wholePicture(texture, (span * texture.shape[1]) / width)];
  if (inFront) planes.push(strip(inFront, centre, size, rng));
  const [view0, view1] = cameras.map((camera) => renderPlanes(planes, camera, intrinsics, size));
  const rotation = multiply(cameras[1].rotation, invertHomography(cameras[0].rotation));
  const moved = rotate(rotation, cameras[0].translation);
  return {
    image0: view0.image,
    image1: view1.image,
    depth0: view0.depth,
    depth1: view1.depth,
    originalSize0: [size, size],
    originalSize1: [size, size],
    intrinsics0: intrinsics,
    intrinsics1: intrinsics,
    pose: [0, 1, 2].flatMap((row) => [
      ...rotation.slice(3 * row, 3 * row + 3),
      cameras[1].translation[row] - moved[row],
    ]),
  };
}

function turn(angle: number): number[] {
  return [Math.cos(angle), -Math.sin(angle), 0, Math.sin(angle), Math.cos(angle), 0, 0, 0, 1];
}

function tilt(angle: number): number[] {
  return [1, 0, 0, 0, Math.cos(angle), -Math.sin(angle), 0, Math.sin(angle), Math.cos(angle)];
}

declare module "treadle" {
  interface DatasetTypes {
    PlanePairs: PlanePairsOptions;
  }
}

DATASETS.register("PlanePairs", planePairsOptions, planePairs);
