import { extname } from "node:path";
import { ConfigError } from "treadle/core";
import type { Mesh } from "./mesh.js";
import { readGltf } from "./read-gltf.js";
import { readObj } from "./read-obj.js";
import { readPly } from "./read-ply.js";
import { readStl } from "./read-stl.js";
import { checkFile } from "./text-formats.js";

const READERS: Record<string, (path: string) => Promise<Mesh>> = {
  ".glb": readGltf,
  ".gltf": readGltf,
  ".obj": readObj,
  ".ply": readPly,
  ".stl": readStl,
};

/** Reads a GLB, glTF, OBJ, PLY or STL file as one triangle mesh. Lines and points in it are left out. */
export async function readMesh(path: string): Promise<Mesh> {
  const read = READERS[extname(path).toLowerCase()];
  if (!read) {
    throw new ConfigError(`${path}: expected a mesh whose name ends in one of ${Object.keys(READERS).join(", ")}.`);
  }
  await checkFile(path);
  return read(path);
}
