import { readFileSync } from "node:fs";
import type { JSONDocument } from "@gltf-transform/core";
import { findCompanion } from "./companion-files.js";

/** The parts of glTF 1.0 that hold a mesh. Where 2.0 has lists, it has records by name. */
interface OldGltf {
  scene?: string;
  scenes?: Record<string, { nodes?: string[] }>;
  nodes?: Record<string, { children?: string[]; meshes?: string[] }>;
  meshes?: Record<
    string,
    { primitives: { attributes: Record<string, string>; indices?: string; material?: string }[] }
  >;
  accessors?: Record<string, { bufferView: string; byteStride?: number }>;
  bufferViews?: Record<string, { buffer: string }>;
  buffers?: Record<string, { uri: string }>;
  materials?: Record<string, { values?: { diffuse?: string | number[] } }>;
  textures?: Record<string, { source: string }>;
  images?: Record<string, { uri: string; extensions?: { KHR_binary_glTF?: { bufferView: string } } }>;
}

/** The geometry and diffuse colours of a glTF 1.0 file as a 2.0 document; undefined for any other file. */
export function upgradeGltf(path: string, bytes: Buffer): JSONDocument | undefined {
  const binary = bytes.toString("latin1", 0, 4) === "glTF";
  if (binary && bytes.readUInt32LE(4) !== 1) return undefined;
  const end = binary ? 20 + bytes.readUInt32LE(12) : bytes.length;
  const old: OldGltf = JSON.parse(bytes.toString("utf8", binary ? 20 : 0, end).replace(/^\uFEFF/, ""));
  if (!old.accessors || Array.isArray(old.accessors)) return undefined;

  const places = new Map(
    Object.entries(old).map(([kind, items]) => [kind, new Map(Object.keys(items ?? {}).map((name, at) => [name, at]))]),
  );
  const at = (kind: keyof OldGltf, name = ""): number | undefined => places.get(kind)?.get(name);
  const all = <Item>(items: Record<string, Item> = {}): Item[] => Object.values(items);
  const resources: JSONDocument["resources"] = {};
  const resource = (uri: string): { uri: string } => {
    const file = uri.startsWith("data:") ? undefined : findCompanion(path, decodeURIComponent(uri));
    if (file) resources[uri] = new Uint8Array(readFileSync(file));
    return { uri };
  };
  if (binary) {
    // A file that has lost a few bytes at its end, where the pictures are, may still hold all of its geometry.
    const lost = Math.min(4096, Math.max(0, bytes.readUInt32LE(8) - bytes.length));
    resources.body = new Uint8Array(bytes.length - end + lost);
    resources.body.set(bytes.subarray(end));
  }
  const views = all(old.bufferViews).map((view) => ({ ...view, buffer: at("buffers", view.buffer) }));
  const nodes = all(old.nodes);
  const holders = nodes.flatMap(({ meshes = [] }) => meshes.map((mesh) => ({ mesh: at("meshes", mesh) })));
  let holder = nodes.length;
  const json = {
    asset: { version: "2.0" },
    scene: at("scenes", old.scene),
    scenes: all(old.scenes).map((scene) => ({ nodes: scene.nodes?.map((node) => at("nodes", node)) })),
    // A node could hold several meshes; now each gets a child of its own.
    nodes: [
      ...nodes.map(({ children = [], meshes = [], ...rest }) => ({
        ...rest,
        camera: undefined,
        skin: undefined,
        children: [...children.map((child) => at("nodes", child)), ...meshes.map(() => holder++)],
      })),
      ...holders,
    ],
    meshes: all(old.meshes).map(({ primitives, ...rest }) => ({
      ...rest,
      primitives: primitives.map((primitive) => ({
        ...primitive,
        attributes: Object.fromEntries(
          Object.entries(primitive.attributes).map(([name, id]) => [name, at("accessors", id)]),
        ),
        indices: at("accessors", primitive.indices),
        material: at("materials", primitive.material),
      })),
    })),
    // The stride moved from the accessor to the view, so each accessor gets a view of its own.
    accessors: all(old.accessors).map((accessor, place) => ({ ...accessor, bufferView: views.length + place })),
    bufferViews: [
      ...views,
      ...all(old.accessors).map(({ bufferView, byteStride }) => ({
        ...views[at("bufferViews", bufferView) ?? -1],
        byteStride: byteStride || undefined,
      })),
    ],
    buffers: Object.entries(old.buffers ?? {}).map(([name, { uri }]) =>
      name === "binary_glTF" ? { uri: "body" } : resource(uri),
    ),
    materials: all(old.materials).map(({ values: { diffuse } = {} }) => ({
      pbrMetallicRoughness:
        typeof diffuse === "string"
          ? { baseColorTexture: { index: at("textures", diffuse) } }
          : { baseColorFactor: diffuse },
    })),
    textures: all(old.textures).map(({ source }) => ({ source: at("images", source) })),
    images: all(old.images).map(({ uri, extensions }) =>
      extensions?.KHR_binary_glTF
        ? { bufferView: at("bufferViews", extensions.KHR_binary_glTF.bufferView) }
        : resource(uri),
    ),
  };
  return { json: json as unknown as JSONDocument["json"], resources };
}
