import { ConfigError, parseOptions, z } from "treadle/core";
import { createImage, drawCircle, type Image, resizeImage, toChannels } from "treadle/media";
import { areaVector, colorAt, type Mesh, surfaceVertices } from "../meshes/mesh.js";
import { dot, unit, type Vector, vectorAt } from "../meshes/vectors.js";
import { countPoints, type PointCloud } from "../points/point-cloud.js";
import { type Camera, orbitCamera, project } from "./camera.js";
import { radiusOf, toFrame, unitFrame } from "./frame.js";
import { type Raster, rasterize } from "./rasterize.js";

/** How {@link drawMesh} and {@link drawPoints} look at a shape. */
export interface PictureOptions {
  /** The picture's side in pixels. 320 by default. */
  size?: number;
  /** In degrees. 35 by default. */
  azimuth?: number;
  /** In degrees. 25 by default. */
  elevation?: number;
  /** The axis that points up: by default y for a mesh, and z for a cloud. */
  up?: "y" | "z";
  /** Red, green and blue from 0 to 255 for each face or point, in place of its own colour. */
  colors?: ArrayLike<number>;
}

const pictureOptions = z.strictObject({
  size: z.int().min(1).max(4096).default(320),
  azimuth: z.number().default(35),
  elevation: z.number().default(25),
  up: z.enum(["y", "z"]).optional(),
  colors: z.custom<ArrayLike<number>>().optional(),
});

/** A shaded picture of a mesh on white. */
export function drawMesh(mesh: Mesh, options: PictureOptions = {}): Image {
  const { points, camera } = stage(
    mesh.vertices,
    { up: "y", ...options },
    mesh.faces.length / 3,
    surfaceVertices(mesh),
  );
  const doubled = { ...camera, width: 2 * camera.width, height: 2 * camera.height };
  const image = shade({ ...mesh, vertices: points }, rasterize(points, mesh.faces, doubled), doubled, options.colors);
  return resizeImage(toChannels(image, 3), { width: camera.width, height: camera.height });
}

/** A picture of a cloud on white, each point a dot in its colour (0 to 255). */
export function drawPoints(cloud: PointCloud, options: PictureOptions = {}): Image {
  const count = countPoints(cloud);
  const { points, camera } = stage(cloud.coord.data, { up: "z", ...options }, count);
  const colors = options.colors ?? cloud.color?.data;
  const screen = project(points, camera);
  const image = createImage({ width: camera.width, height: camera.height, fill: 1 });
  const radius = Math.min(4, Math.max(0.7, (0.3 * camera.width) / Math.sqrt(count)));
  const farFirst = Int32Array.from({ length: count }, (_, point) => point).sort(
    (a, b) => screen[3 * b + 2] - screen[3 * a + 2],
  );
  for (const point of farFirst) {
    const color = colors ? vectorAt(colors, point).map((value) => value / 255) : 0.4;
    drawCircle(image, [screen[3 * point], screen[3 * point + 1]], { radius, filled: true, color });
  }
  return image;
}

/** RGBA for a raster, lit from over the camera's shoulder. */
export function shade(mesh: Mesh, raster: Raster, camera: Camera, colors?: ArrayLike<number>): Image {
  const image = createImage({ width: camera.width, height: camera.height, channels: 4 });
  const m = camera.transform;
  const light = unit([0, 4, 8].map((at) => 0.3 * m[at] + 0.6 * m[at + 1] + m[at + 2]) as Vector);
  const brightness = new Float32Array(mesh.faces.length / 3);
  for (const [pixel, face] of raster.faces.entries()) {
    if (face < 0) continue;
    brightness[face] ||= 0.45 + 0.55 * Math.abs(dot(light, unit(areaVector(mesh, face))));
    const own = colors ? undefined : colorAt(mesh, face, raster.places[2 * pixel], raster.places[2 * pixel + 1]);
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * pixel + channel] =
        brightness[face] * (own?.[channel] ?? (colors?.[3 * face + channel] ?? 0) / 255);
    }
    image.data[4 * pixel + 3] = 1;
  }
  return image;
}

function stage(
  given: ArrayLike<number>,
  options: PictureOptions,
  count: number,
  framed = given,
): { points: Float64Array; camera: Camera } {
  const { size, azimuth, elevation, up, colors } = parseOptions(pictureOptions, options);
  if (colors && colors.length !== 3 * count) {
    throw new ConfigError(`colors: expected red, green and blue ${count} times; got ${colors.length} values.`);
  }
  const yUp = (rows: ArrayLike<number>): ArrayLike<number> =>
    up === "y" ? rows : Float64Array.from(rows, (value, at) => [value, rows[at + 1], -rows[at - 1]][at % 3]);
  const frame = unitFrame(yUp(framed));
  const [points, radius] = [toFrame(yUp(given), frame), radiusOf(toFrame(yUp(framed), frame))];
  const angles = { azimuth: (azimuth * Math.PI) / 180, elevation: (elevation * Math.PI) / 180 };
  return { points, camera: orbitCamera({ ...angles, radius, size }) };
}
