// Scans of generated rooms. Every surface has a random colour, so only shape tells the classes apart.
import { type Rng, randomBetween, randomInteger, randomNormal, shuffle } from "treadle/data";
import { createMesh, type MeshPart, type PointCloud, sampleSurface } from "treadle/segmentation";
import { cabinet, chair, lamp, table } from "../parts/furniture.js";

export const CLASSES = ["floor", "wall", "chair", "table", "lamp", "cabinet"];

/** A part turned about the vertical, moved along the floor, and painted. */
function place(part: MeshPart, angle: number, x: number, z: number, color: [number, number, number]): MeshPart {
  const [cos, sin, from] = [Math.cos(angle), Math.sin(angle), part.vertices ?? []];
  const vertices = Array.from(
    from,
    (value, at) => [cos * value + sin * from[at + 2] + x, value, cos * value - sin * from[at - 2] + z][at % 3],
  );
  return { ...part, vertices, color, children: part.children?.map((child) => place(child, angle, x, z, color)) };
}

/** 6,000 points of a floor, two walls and four pieces of furniture, with z up and 5 mm of noise. */
export function scanRoom(rng: Rng): PointCloud {
  const paint = (): [number, number, number] => [rng(), rng(), rng()];
  const [half, height] = [randomBetween(rng, 1.4, 1.6), randomBetween(rng, 1.2, 1.6)];
  const faces = [0, 1, 2, 0, 2, 3];
  const floor = { name: "floor", faces, vertices: [-half, 0, -half, -half, 0, half, half, 0, half, half, 0, -half] };
  const wall = {
    name: "wall",
    faces,
    vertices: [-half, 0, -half, half, 0, -half, half, height, -half, -half, height, -half],
  };
  const makers = [chair, table, lamp, cabinet];
  const chosen = [...shuffle(rng, [...makers]).slice(1), makers[randomInteger(rng, 0, 4)]];
  const furniture = shuffle(rng, chosen).map((make, corner) => {
    const [x, z] = [corner % 2, corner >> 1].map((side) => (side - 0.5) * half + randomBetween(rng, -0.12, 0.12));
    return place(make(rng), 2 * Math.PI * rng(), x, z, paint());
  });
  const shell = [place(floor, 0, 0, 0, paint()), ...[0, Math.PI / 2].map((angle) => place(wall, angle, 0, 0, paint()))];
  const mesh = createMesh({ children: [...shell, ...furniture] });

  const classOf = (node: number): number =>
    mesh.nodes[node].parent === 0 ? CLASSES.indexOf(mesh.nodes[node].name) : classOf(mesh.nodes[node].parent);
  const { coord, normal, color, faceIndex } = sampleSurface(mesh, 6000, rng);
  const zUp = ({ data, shape }: typeof coord, noise: number): typeof coord => ({
    data: Float32Array.from(data, (value, at) =>
      randomNormal(rng, [value, -data[at + 1], data[at - 1]][at % 3], noise),
    ),
    shape,
  });
  const segment = {
    data: Int32Array.from(faceIndex.data, (face) => classOf(mesh.faceNode[face])),
    shape: faceIndex.shape,
  };
  return { coord: zUp(coord, 0.005), normal: zUp(normal, 0.05), color, segment };
}
