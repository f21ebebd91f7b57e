import { parseOptions, z } from "treadle/core";
import type { Image } from "treadle/media";
import { type Mesh, surfaceVertices } from "../meshes/mesh.js";
import { type Split, splitParts } from "../meshes/split-parts.js";
import { type Camera, orbitCamera } from "../rendering/camera.js";
import { type Frame, radiusOf, toFrame, unitFrame } from "../rendering/frame.js";
import { shade } from "../rendering/pictures.js";
import { rasterize } from "../rendering/rasterize.js";

/** One picture of an object. */
export interface View {
  camera: Camera;
  /** For each pixel, the distance along the camera's axis. 65500 or more, or 0, is background. */
  depth: Float32Array;
  /** Regions that may overlap: for each, 1 or 0 for every pixel. */
  masks: Iterable<Uint8Array>;
  /** The picture as RGBA, where there is one. */
  image?(): Image;
}

/** Pictures of one object, read one at a time, with the object's place in their world. */
export interface Views extends Frame {
  readonly length: number;
  get(index: number): View | Promise<View>;
}

/** Options of {@link renderViews}. */
export interface RenderOptions {
  /** Cameras, spread evenly around the object. 16 by default. */
  count?: number;
  /** The side of a view in pixels. 512 by default. */
  size?: number;
  /** Where masks come from beside the node tree. `"auto"` by default, which splits only a mesh of one part. */
  split?: Split;
}

export const renderOptions = z.strictObject({
  count: z.int().min(1).max(1000).default(16),
  size: z.int().min(8).max(4096).default(512),
  split: z.enum(["auto", "none", "shells", "creases"]).default("auto"),
});

const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** Views of a mesh with a mask for each node of its tree that can be seen. */
export function renderViews(mesh: Mesh, options: RenderOptions = {}): Views {
  const { count, size, split } = parseOptions(renderOptions, options, "views");
  const surface = surfaceVertices(mesh);
  const frame = unitFrame(surface);
  const placed = splitParts({ ...mesh, vertices: toFrame(mesh.vertices, frame) }, split);
  const radius = radiusOf(toFrame(surface, frame));
  return {
    ...frame,
    length: count,
    get(index) {
      const elevation = Math.asin(1 - (2 * index + 1) / count);
      const camera = orbitCamera({ azimuth: 0.5 + index * GOLDEN_ANGLE, elevation, radius, size });
      const raster = rasterize(placed.vertices, placed.faces, camera);
      return {
        camera,
        depth: raster.depth,
        masks: { [Symbol.iterator]: () => nodeMasks(placed, raster.faces) },
        image: () => shade(placed, raster, camera),
      };
    },
  };
}

function* nodeMasks({ nodes, faceNode }: Mesh, faces: Int32Array): Generator<Uint8Array> {
  const pixels: number[][] = [];
  for (const [pixel, face] of faces.entries()) {
    for (let node = faceNode[face] ?? -1; node >= 0; node = nodes[node].parent) {
      pixels[node] ??= [];
      pixels[node].push(pixel);
    }
  }
  for (const [node, { parent }] of nodes.entries()) {
    // All that can be seen of the parent may be this one child, and one mask is enough for both.
    if (!pixels[node] || pixels[node].length === pixels[parent]?.length || pixels[node].length < 5) continue;
    const mask = new Uint8Array(faces.length);
    for (const pixel of pixels[node]) mask[pixel] = 1;
    yield mask;
  }
}
