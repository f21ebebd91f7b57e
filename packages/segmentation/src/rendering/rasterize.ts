import { type Camera, project } from "./camera.js";

/** What each pixel sees: its depth (infinite for none), its face (-1), and u and v on that face. */
export interface Raster {
  depth: Float32Array;
  faces: Int32Array;
  places: Float32Array;
}

/** A z-buffer over triangles, seen from either side. Those that reach behind the camera are left out. */
export function rasterize(vertices: ArrayLike<number>, faces: Int32Array, camera: Camera): Raster {
  const { width, height } = camera;
  const screen = project(vertices, camera);
  const raster = {
    depth: new Float32Array(width * height).fill(Infinity),
    faces: new Int32Array(width * height).fill(-1),
    places: new Float32Array(2 * width * height),
  };
  for (let face = 0; 3 * face < faces.length; face++) {
    const a = 3 * faces[3 * face];
    const b = 3 * faces[3 * face + 1];
    const c = 3 * faces[3 * face + 2];
    const left = Math.max(0, Math.ceil(Math.min(screen[a], screen[b], screen[c])));
    const right = Math.min(width - 1, Math.max(screen[a], screen[b], screen[c]));
    const top = Math.max(0, Math.ceil(Math.min(screen[a + 1], screen[b + 1], screen[c + 1])));
    const bottom = Math.min(height - 1, Math.max(screen[a + 1], screen[b + 1], screen[c + 1]));
    const bx = screen[b] - screen[a];
    const by = screen[b + 1] - screen[a + 1];
    const cx = screen[c] - screen[a];
    const cy = screen[c + 1] - screen[a + 1];
    const area = bx * cy - by * cx;
    if (area === 0 || !(Math.min(screen[a + 2], screen[b + 2], screen[c + 2]) > 0)) continue;
    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) {
        const x = column - screen[a];
        const y = row - screen[a + 1];
        const u = (x * cy - y * cx) / area;
        const v = (bx * y - by * x) / area;
        // The slack closes the cracks that rounding would leave along shared edges.
        if (u < -1e-9 || v < -1e-9 || u + v > 1 + 1e-9) continue;
        const depth = 1 / ((1 - u - v) / screen[a + 2] + u / screen[b + 2] + v / screen[c + 2]);
        const pixel = row * width + column;
        if (Math.fround(depth) >= raster.depth[pixel]) continue;
        raster.depth[pixel] = depth;
        raster.faces[pixel] = face;
        raster.places[2 * pixel] = (u * depth) / screen[b + 2];
        raster.places[2 * pixel + 1] = (v * depth) / screen[c + 2];
      }
    }
  }
  return raster;
}
