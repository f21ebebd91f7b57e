import type { FaceDetails, MeshBuilder } from "./mesh.js";
import { cross, dot, subtract, type Vector, vectorAt } from "./vectors.js";

const MAX_CORNERS = 10_000;

type AddPolygon = (corners: readonly number[], details: FaceDetails, line?: number) => void;

/** Gives a function that adds a polygon as triangles: a fan when it is convex, else by clipping ears. */
export async function polygonAdder(builder: MeshBuilder): Promise<AddPolygon> {
  const { Earcut } = await import("three/src/extras/Earcut.js");
  return (corners, details, line) => {
    if (corners.length === 3) return builder.addFace(corners, details);
    if (corners.length > MAX_CORNERS) builder.fail(`a face may have ${MAX_CORNERS} corners at most`, line);
    const points = corners.map((vertex) => vectorAt(builder.vertices, vertex));
    const turn = (a: number, b: number, c: number): Vector =>
      cross(subtract(points[b], points[a]), subtract(points[c], points[a]));
    const fan = points.slice(2).map((_, at): Vector => [0, at + 1, at + 2]);
    const normal = fan.reduce<Vector>((sum, picks) => subtract(sum, turn(picks[0], picks[2], picks[1])), [0, 0, 0]);
    let triangles = fan;
    if (fan.some((picks) => dot(turn(...picks), normal) < 0)) {
      const sizes = normal.map(Math.abs);
      const dropped = sizes.indexOf(Math.max(...sizes));
      const ears = Earcut.triangulate(
        points.flatMap((point) => point.toSpliced(dropped, 1)),
        [],
        2,
      );
      triangles = Array.from({ length: ears.length / 3 }, (_, ear) => vectorAt(ears, ear));
      for (const picks of triangles) if (dot(turn(...picks), normal) < 0) picks.reverse();
    }
    for (const picks of triangles) builder.addFace(corners, details, picks);
  };
}
