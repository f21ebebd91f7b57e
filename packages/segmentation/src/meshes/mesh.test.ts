import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Document, NodeIO } from "@gltf-transform/core";
import { createRng, writeNpy } from "treadle/data";
import { writeImage } from "treadle/media";
import { expect, test } from "vitest";
import { findProgram, needs } from "../../../../test/support/needs.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { readPointCloud } from "../points/read-point-cloud.js";
import { areaVector, colorAt, createMesh } from "./mesh.js";
import { readMesh } from "./read-mesh.js";
import { sampleSurface } from "./sample-surface.js";
import { splitParts } from "./split-parts.js";
import { writeMesh, writePointCloud } from "./write-ply.js";

const MODELS = "/usr/share/assimp/models";
const withModels = needs("Debian's assimp-testmodels", existsSync(MODELS));
const area = (mesh) => mesh.faceNode.reduce((sum, _, face) => sum + Math.hypot(...areaVector(mesh, face)) / 2, 0);

function file(name, content, folder = scratchDir()) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const TEXTS = {
  "a.obj": "v 0 0 0\nv 2 0 0\nv 0 1.5 0\nf 1 2 -1\n",
  "a.STL":
    "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 2 0 0\nvertex 0 1.5 0\nendloop\nendfacet\nendsolid\n",
  "a.ply":
    "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\nelement face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n2 0 0\n0 1.5 0\n3 0 1 2\n",
};

test.each(Object.entries(TEXTS))("%s reads alike however it was saved", async (name, text) => {
  const forms = [
    text,
    `\uFEFF${text.replaceAll("\n", "\r\n\r\n")}`,
    Buffer.from(`\uFEFF${text}`, "utf16le"),
    text.toUpperCase().replaceAll(" ", "\t").trim(),
  ];
  for (const form of forms) {
    const mesh = await readMesh(file(name, form));
    expect([[...mesh.vertices], [...mesh.faces]]).toEqual([
      [0, 0, 0, 2, 0, 0, 0, 1.5, 0],
      [0, 1, 2],
    ]);
  }
});

test("a GLB scene is merged with its transforms, and a mirrored copy faces outward", async () => {
  const document = new Document();
  const positions = document
    .createAccessor()
    .setType("VEC3")
    .setArray(Float32Array.of(0, 0, 0, 1, 0, 0, 0, 1, 0))
    .setBuffer(document.createBuffer());
  const shape = document.createMesh().addPrimitive(document.createPrimitive().setAttribute("POSITION", positions));
  const child = document.createNode("child").setMesh(shape).setScale([-2, 1, 1]);
  document
    .createScene()
    .addChild(document.createNode("parent").setMesh(shape).setTranslation([0, 0, 5]).addChild(child));
  const mesh = await readMesh(file("a.glb", await new NodeIO().writeBinary(document)));
  expect([...mesh.vertices.slice(9)]).toEqual([0, 0, 5, -2, 0, 5, 0, 1, 5]);
  expect(areaVector(mesh, 1)[2]).toBe(2);
  expect(mesh.nodes.slice(1)).toEqual([
    { name: "parent", parent: 0 },
    { name: "child", parent: 1 },
  ]);
});

test("an OBJ's texture gives the colour, a missing one is a warning, and a concave face keeps its area", async () => {
  const folder = scratchDir();
  await writeImage(join(folder, "my skin.png"), { data: Float32Array.of(1, 0, 0, 0, 0, 1), shape: [2, 1, 3] });
  file("a.mtl", "newmtl skin\nmap_Kd -s 1 1 1 C:\\art\\My Skin.PNG\nnewmtl bare\nKd 0 1 0\nmap_Kd gone.png\n", folder);
  const lines =
    "mtllib a.mtl\nv 0 0 0\nv 4 0 0\nv 1 1 0\nv 0 4 0\nvt 0 0\nvt 0 1\nusemtl skin\nf 1/1 2/1 4/2\nusemtl bare\nf 2 3 4 1\n";
  const mesh = await readMesh(file("a.obj", lines, folder));
  expect([colorAt(mesh, 0, 0, 0.1), colorAt(mesh, 0, 0, 0.9), colorAt(mesh, 1, 0, 0)]).toEqual([
    [0, 0, 1],
    [1, 0, 0],
    [0, 1, 0],
  ]);
  expect(mesh.warnings).toEqual([expect.stringContaining("gone.png")]);
  expect(area(mesh)).toBe(8 + 4);
});

test("sampling follows area, and never picks a degenerate face", () => {
  const vertices = [0, 0, 0, 1, 0, 0, 0, 1, 0, -3, 0, 0];
  const { faceIndex, coord, normal } = sampleSurface(
    createMesh({ vertices, faces: [0, 0, 0, 0, 1, 2, 0, 1, 3, 0, 2, 3] }),
    4000,
    createRng(1),
  );
  expect(new Set(faceIndex.data)).toEqual(new Set([1, 3]));
  expect(faceIndex.data.filter((face) => face === 1).length / 4000).toBeCloseTo(0.25, 1);
  expect(coord.data.reduce((sum, value, at) => sum + (at % 3 === 1 ? value : 0), 0) / 4000).toBeCloseTo(1 / 3, 1);
  expect(normal.data.at(-1)).toBe(1);
  expect(() => sampleSurface(createMesh({ vertices, faces: [0, 1, 3] }), 5, createRng(1))).toThrow("no surface");
});

test.each([
  ["a.obj", "", "the file is empty"],
  ["a.obj", "v 0 0 0\n", "no faces"],
  ["a.obj", "v 0 0 0\nf 1 2 3\n", 'line 2: a face uses the vertex "2"'],
  ["a.obj", "v 0 x 0\n", "line 1: expected a number"],
  ["a.obj", `v 0 0 0\nf${" 1".repeat(10_001)}`, "10000 corners at most"],
  ["a.ply", TEXTS["a.ply"].replace("face 1", "face 999999999999"), "cut short"],
  ["a.ply", TEXTS["a.ply"].replace("1.5", "nan"), "must be finite"],
  ["a.ply", TEXTS["a.ply"].replace("ascii", "binary_big_endian"), "cut short"],
  ["a.stl", Buffer.alloc(100, 1), "not an STL file"],
  ["a.glb", "text", "cannot read it"],
  ["a.fbx", "text", "ends in one of"],
])("a bad %s is refused (%#)", async (name, content, message) => {
  await expect(readMesh(file(name, content))).rejects.toThrow(message);
});

test("parts may nest 256 deep", () => {
  const nest = (depth) => (depth === 0 ? { vertices: [0, 0, 0], faces: [0, 0, 0] } : { children: [nest(depth - 1)] });
  expect(createMesh(nest(256)).nodes).toHaveLength(257);
  expect(() => createMesh(nest(257))).toThrow("256 deep");
});

withModels("assimp's ordinary meshes load", async () => {
  const pointsOnly = /point|testline|issue623|pond/;
  const paths = ["OBJ", "PLY", "STL"].flatMap((folder) =>
    readdirSync(join(MODELS, folder)).map((name) => join(MODELS, folder, name)),
  );
  for (const path of paths.filter((each) => /\.(obj|ply|stl)$/i.test(each) && !pointsOnly.test(each))) {
    expect((await readMesh(path)).faces.length, path).toBeGreaterThan(0);
  }
  for (const version of ["glTF", "glTF2"]) {
    const box = await readMesh(join(MODELS, version, "BoxTextured-glTF-Binary/BoxTextured.glb"));
    expect(area(box)).toBe(6);
    if (version === "glTF2") expect(box.materials[1].texture.shape).toEqual([211, 211, 3]);
    expect(new Set(splitParts(box, "auto").faceNode).size).toBe(6);
  }
  const engine = await readMesh(join(MODELS, "glTF2/2CylinderEngine-glTF-Binary/2CylinderEngine.glb"));
  expect(engine.faceNode.length).toBe(121_496);
});

const triangle = createMesh({ vertices: [0, 0, 0, 1, 0, 0, 0, 1, 0], faces: [0, 1, 2] });

test("what is written reads back, and clouds come from NumPy files too", async () => {
  const folder = scratchDir();
  await writeMesh(join(folder, "mesh.ply"), triangle, { faceColors: [255, 0, 51] });
  expect(colorAt(await readMesh(join(folder, "mesh.ply")), 0, 0, 0)).toEqual([1, 0, expect.closeTo(0.2)]);

  const coord = { data: Float32Array.of(1, 2, 3, 4, 5, 6), shape: [2, 3] };
  const cloud = { coord, color: coord, segment: { data: Int32Array.of(-1, 7), shape: [2] } };
  await writePointCloud(join(folder, "room.ply"), cloud);
  writeNpy(join(folder, "room.npy"), {
    data: Float64Array.of(1, 2, 3, 1, 2, 3, -1, 4, 5, 6, 4, 5, 6, 7),
    shape: [2, 7],
  });
  for (const [field, array] of Object.entries(cloud)) writeNpy(join(folder, `${field}.npy`), array);
  for (const path of [join(folder, "room.ply"), join(folder, "room.npy"), folder]) {
    expect(await readPointCloud(path, { columns: ["coord", "color", "segment"] })).toMatchObject(cloud);
  }
  await expect(readPointCloud(join(folder, "room.npy"))).rejects.toThrow("Say what the columns are");
  await expect(readPointCloud(join(folder, "room.ply"), { label: "kind" })).rejects.toThrow('no property "kind"');
  writeNpy(join(folder, "map.npy"), { data: Float64Array.of(5e6 + 0.125, 0, 0), shape: [1, 3] });
  expect((await readPointCloud(join(folder, "map.npy"))).coord.data[0]).toBe(0.125);
});

needs("assimp", findProgram("assimp"))("assimp reads our PLY files", async () => {
  const folder = scratchDir();
  await writeMesh(join(folder, "mesh.ply"), triangle, { faceColors: [255, 0, 0] });
  execFileSync("assimp", ["export", join(folder, "mesh.ply"), join(folder, "mesh.obj")]);
  expect(readFileSync(join(folder, "mesh.obj"), "utf8")).toMatch(/v 0 0 0\nv 1 0 0\nv 0 1 0\n.*with 1 faces/s);
  await writePointCloud(join(folder, "points.ply"), sampleSurface(triangle, 9, createRng(1)));
  expect(execFileSync("assimp", ["info", join(folder, "points.ply"), "-r"], { encoding: "utf8" })).toMatch(
    /Vertices:\s+9/,
  );
});
