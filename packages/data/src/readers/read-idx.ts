import { gunzipSync } from "node:zlib";
import { ConfigError } from "@treadle/core";
import { messageOf } from "@treadle/core/internal";
import { decodeArray, type StoredArray } from "./npy.js";
import { MOST_ARRAY_BYTES, pathOf, type ReadOptions, readBytes } from "./read-file.js";

const TYPES: Record<number, StoredArray["dtype"]> = {
  8: "uint8",
  9: "int8",
  11: "int16",
  12: "int32",
  13: "float32",
  14: "float64",
};

/** Reads an IDX file, the format of MNIST, gzipped or not. `maxBytes` also limits what it unpacks to. */
export function readIdx(path: string | URL, { maxBytes = MOST_ARRAY_BYTES }: ReadOptions = {}): StoredArray {
  const file = pathOf(path);
  const stored = readBytes(file, maxBytes);
  const gzipped = stored[0] === 0x1f && stored[1] === 0x8b;
  const unpack = (options: Parameters<typeof gunzipSync>[1], part = stored): Buffer => {
    try {
      return gzipped ? gunzipSync(part, options) : stored;
    } catch (error) {
      const overflow = (error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE";
      const problem = overflow ? "it holds more than its header says" : messageOf(error);
      throw new ConfigError(`${file}: it cannot be unpacked (${problem}). Download it again.`, { cause: error });
    }
  };
  // The header alone comes first, so that nothing larger than it announces is ever unpacked.
  const head = unpack({ finishFlush: 2 }, stored.subarray(0, 4096));
  const dtype = TYPES[head[2]];
  const bodyAt = 4 + 4 * head[3];
  if (head[0] !== 0 || head[1] !== 0 || !dtype || !head[3] || head.length < bodyAt) {
    throw new ConfigError(`${file}: expected an IDX file; it starts with the bytes ${head.toString("hex", 0, 4)}.`);
  }
  const shape = Array.from({ length: head[3] }, (_, axis) => head.readUInt32BE(4 + 4 * axis));
  const bytes = bodyAt + shape.reduce((product, size) => product * size, Number(dtype.replace(/\D+/, "")) / 8);
  if (bytes > maxBytes) {
    throw new ConfigError(`${file}: ${dtype} [${shape}] is over the limit of ${maxBytes} bytes (maxBytes).`);
  }
  const body = unpack({ maxOutputLength: bytes }).subarray(bodyAt);
  return { data: decodeArray(body, { file, dtype, shape, bigEndian: true }), shape, dtype };
}
