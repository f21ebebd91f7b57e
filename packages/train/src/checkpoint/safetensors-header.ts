import { isPlainObject } from "@treadle/core/internal";

export const MAX_HEADER_BYTES = 16 * 2 ** 20;
export const MAX_TENSORS = 100_000;
const MAX_RANK = 16;

/** Bytes per element of each type that a safetensors file may hold. */
export const ELEMENT_BYTES: ReadonlyMap<string, number> = new Map([
  ...["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"].map((dtype) => [dtype, 1] as const),
  ...["I16", "U16", "F16", "BF16"].map((dtype) => [dtype, 2] as const),
  ...["I32", "U32", "F32"].map((dtype) => [dtype, 4] as const),
  ...["I64", "U64", "F64", "C64"].map((dtype) => [dtype, 8] as const),
]);

/** One tensor of a file. `begin` and `end` count from the first byte after the header. */
export interface TensorEntry {
  readonly name: string;
  readonly dtype: string;
  readonly shape: number[];
  readonly begin: number;
  readonly end: number;
}

export interface Header {
  readonly metadata: Readonly<Record<string, string>>;
  /** In the order of their data. */
  readonly tensors: readonly TensorEntry[];
}

/** The header breaks the format. The message is a clause: "its header is not JSON". */
export class MalformedHeader extends Error {}

/**
 * Parses JSON from outside. Nesting and the number of values are counted first, since a few megabytes of brackets
 * would make `JSON.parse` allocate gigabytes.
 */
export function parseBoundedJson(bytes: Uint8Array, what: string, limits: JsonLimits): unknown {
  let [depth, containers, values] = [0, 0, 0];
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === 0x22) {
      for (at++; at < bytes.length && bytes[at] !== 0x22; at++) if (bytes[at] === 0x5c) at++;
    } else if (byte === 0x5b || byte === 0x7b) {
      if (++depth > limits.depth) throw new MalformedHeader(`its ${what} nests deeper than ${limits.depth} levels`);
      containers++;
    } else if (byte === 0x5d || byte === 0x7d) depth--;
    else if (byte === 0x2c) values++;
    if (containers > limits.containers || values > limits.values) {
      throw new MalformedHeader(`its ${what} holds too many values`);
    }
  }
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new MalformedHeader(`its ${what} is not JSON`);
  }
}

export interface JsonLimits {
  depth: number;
  containers: number;
  values: number;
}

const HEADER_LIMITS = { depth: 3, containers: 3 * MAX_TENSORS + 2, values: 8 * MAX_TENSORS };

/** Checks the JSON of a header: the tensors must fill the `dataBytes` after it, with no gap and no overlap. */
export function parseHeader(json: Uint8Array, dataBytes: number): Header {
  const parsed = parseBoundedJson(json, "header", HEADER_LIMITS);
  if (!isPlainObject(parsed)) throw new MalformedHeader("its header is not a JSON object");
  const metadata = parsed.__metadata__ ?? {};
  if (!isPlainObject(metadata) || Object.values(metadata).some((value) => typeof value !== "string")) {
    throw new MalformedHeader("its metadata is not a record of strings");
  }
  const tensors = Object.keys(parsed)
    .filter((name) => name !== "__metadata__")
    .map((name) => parseEntry(name, parsed[name]))
    .sort((a, b) => a.begin - b.begin || a.end - b.end);
  let filled = 0;
  for (const { name, begin, end } of tensors) {
    if (begin !== filled) throw malformedTensor(name, "overlaps another or leaves a gap");
    filled = end;
  }
  if (filled !== dataBytes) {
    const cut = filled > dataBytes ? "it is truncated: " : "";
    throw new MalformedHeader(`${cut}its header lists ${filled} bytes of tensors and the file holds ${dataBytes}`);
  }
  return { metadata: metadata as Record<string, string>, tensors };
}

function parseEntry(name: string, entry: unknown): TensorEntry {
  const { dtype, shape, data_offsets: offsets } = isPlainObject(entry) ? entry : ({} as Record<string, unknown>);
  const width = typeof dtype === "string" ? ELEMENT_BYTES.get(dtype) : undefined;
  if (width === undefined) throw malformedTensor(name, "has no known type");
  if (!isCounts(shape) || shape.length > MAX_RANK)
    throw malformedTensor(name, `has no valid shape of at most ${MAX_RANK} axes`);
  if (!isCounts(offsets) || offsets.length !== 2) throw malformedTensor(name, "has no valid offsets");
  const [begin, end] = offsets;
  if (shape.reduce((bytes, size) => bytes * size, width) !== end - begin) {
    throw malformedTensor(name, "has a shape that does not fit its bytes");
  }
  return { name, dtype: dtype as string, shape, begin, end };
}

function isCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((each) => Number.isSafeInteger(each) && each >= 0);
}

function malformedTensor(name: string, fault: string): MalformedHeader {
  return new MalformedHeader(`its tensor ${JSON.stringify(name.slice(0, 100))} ${fault}`);
}

/** The bytes that start a file: the length, then the JSON, padded so that the data is aligned to 8 bytes. */
export function formatHeader({ metadata, tensors }: Header): Buffer {
  const entries = tensors.map(
    ({ name, dtype, shape, begin, end }) =>
      `,${JSON.stringify(name)}:${JSON.stringify({ dtype, shape, data_offsets: [begin, end] })}`,
  );
  const json = `{"__metadata__":${JSON.stringify(metadata)}${entries.join("")}}`;
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  if (length > MAX_HEADER_BYTES || tensors.length > MAX_TENSORS) {
    throw new Error(
      `a file holds at most ${MAX_TENSORS} tensors and a header of ${MAX_HEADER_BYTES} bytes; ` +
        `this one needs ${tensors.length} and ${length}`,
    );
  }
  const bytes = Buffer.alloc(8 + length, " ");
  bytes.writeBigUInt64LE(BigInt(length));
  bytes.write(json, 8);
  return bytes;
}
