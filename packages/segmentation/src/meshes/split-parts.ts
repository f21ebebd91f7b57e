import { areaVector, type Mesh } from "./mesh.js";
import { dot, unit, vectorAt } from "./vectors.js";

/** How parts are found where a file names too few: pieces that touch, or patches between sharp edges. */
export type Split = "auto" | "none" | "shells" | "creases";

const CREASE = Math.cos(Math.PI / 6);

/**
 * The mesh with more nodes below those that hold faces. `"auto"` keeps a tree of several parts as it is; else it finds
 * shells, and in a single shell the patches between edges sharper than 30 degrees. The mesh should be about 1 across.
 */
export function splitParts(mesh: Mesh, split: Split): Mesh {
  if (split === "none") return mesh;
  if (split === "auto") {
    const several = ({ faceNode }: Mesh): boolean => faceNode.some((node) => node !== faceNode[0]);
    if (several(mesh)) return mesh;
    const shells = splitParts(mesh, "shells");
    return several(shells) ? shells : splitParts(mesh, "creases");
  }
  // Files repeat a vertex wherever its normal or colour changes, so vertices are matched by position.
  const places = new Map<string, number>();
  const welded = Int32Array.from({ length: mesh.vertices.length / 3 }, (_, vertex) => {
    const key = vectorAt(mesh.vertices, vertex)
      .map((value) => Math.round(value * 2 ** 24))
      .join();
    if (!places.has(key)) places.set(key, vertex);
    return places.get(key) as number;
  });
  const groups = Int32Array.from(mesh.faceNode.keys());
  const groupOf = (face: number): number => {
    let group = face;
    while (groups[group] !== group) group = groups[group] = groups[groups[group]];
    return group;
  };
  const firstFaces = new Map<number, number>();
  for (let corner = 0; corner < mesh.faces.length; corner++) {
    const face = Math.floor(corner / 3);
    const [a, b] = [welded[mesh.faces[corner]], welded[mesh.faces[3 * face + ((corner + 1) % 3)]]];
    const key = split === "shells" ? a : Math.min(a, b) * welded.length + Math.max(a, b);
    const other = firstFaces.get(key);
    if (other === undefined) firstFaces.set(key, face);
    else if (mesh.faceNode[other] === mesh.faceNode[face]) {
      const joined = split === "shells" || dot(unit(areaVector(mesh, face)), unit(areaVector(mesh, other))) > CREASE;
      if (joined) groups[groupOf(face)] = groupOf(other);
    }
  }
  const nodes = [...mesh.nodes];
  const added = new Map<number, number>();
  const faceNode = mesh.faceNode.map((parent, face) => {
    const group = groupOf(face);
    if (!added.has(group)) added.set(group, nodes.push({ name: `piece ${added.size}`, parent }) - 1);
    return added.get(group) as number;
  });
  return { ...mesh, nodes, faceNode };
}
