// Makes examples/data/fashion-mnist from the first images of the full set, which Debian's dataset-fashion-mnist has.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { root } from "./project.mjs";

const source = process.argv[2] ?? "/usr/share/datasets/fashion-mnist";
for (const [split, count] of Object.entries({ train: 6000, t10k: 1000 })) {
  for (const [kind, header, size] of [
    ["images-idx3", 16, 784],
    ["labels-idx1", 8, 1],
  ]) {
    const name = `${split}-${kind}-ubyte.gz`;
    const bytes = gunzipSync(readFileSync(join(source, name))).subarray(0, header + count * size);
    bytes.writeUInt32BE(count, 4);
    writeFileSync(join(root, "examples/data/fashion-mnist", name), gzipSync(bytes, { level: 9 }));
  }
}
