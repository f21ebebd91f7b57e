/** A 32-bit integer, a 32-bit float, or four of either. */
export type Type = "int" | "float" | "ints" | "floats";

/** The instructions that leave one value of `type` on the stack. */
export interface Value {
  type: Type;
  code: number[];
}

export const TYPE_CODES: Record<Type, number> = { int: 0x7f, float: 0x7d, ints: 0x7b, floats: 0x7b };

/** LEB128, as WebAssembly writes sizes and indices. */
export function unsigned(value: number): number[] {
  return value < 128 ? [value] : [(value & 127) | 128, ...unsigned(value >>> 7)];
}

export function signed(value: number): number[] {
  return value >= -64 && value < 64 ? [value & 127] : [(value & 127) | 128, ...signed(value >> 7)];
}

export function simd(opcode: number): number[] {
  return [0xfd, ...unsigned(opcode)];
}

/** Each binary operator's precedence, and its opcode for each type that has it. */
export const OPERATORS: Record<string, { precedence: number } & Partial<Record<Type, number>>> = {
  "|": { precedence: 1, int: 0x72, ints: 80 },
  "&": { precedence: 2, int: 0x71, ints: 78 },
  "==": { precedence: 3, int: 0x46, ints: 55, floats: 65 },
  "!=": { precedence: 3, int: 0x47, ints: 56, floats: 66 },
  "<": { precedence: 3, int: 0x48, ints: 57, floats: 67 },
  ">": { precedence: 3, int: 0x4a, ints: 59, floats: 68 },
  "<=": { precedence: 3, int: 0x4c, ints: 61, floats: 69 },
  ">=": { precedence: 3, int: 0x4e, ints: 63, floats: 70 },
  "+": { precedence: 4, int: 0x6a, float: 0x92, ints: 174, floats: 228 },
  "-": { precedence: 4, int: 0x6b, float: 0x93, ints: 177, floats: 229 },
  "*": { precedence: 5, int: 0x6c, float: 0x94, ints: 181, floats: 230 },
  "/": { precedence: 5, int: 0x6d, float: 0x95, floats: 231 },
  "%": { precedence: 5, int: 0x6f },
};

export const COMPARISON_PRECEDENCE = 3;

/** How to call a function, whether it is built in or compiled. */
export interface Signature {
  parameters: Type[];
  result?: Type;
  code: number[];
}

function lanewise(arity: number, opcode: number): Signature {
  return { parameters: Array(arity).fill("floats"), result: "floats", code: simd(opcode) };
}

export const BUILT_INS: Record<string, Signature> = {
  abs: lanewise(1, 224),
  neg: lanewise(1, 225),
  sqrt: lanewise(1, 227),
  ceil: lanewise(1, 103),
  floor: lanewise(1, 104),
  nearest: lanewise(1, 106),
  // A NaN on either side gives NaN.
  min: lanewise(2, 232),
  max: lanewise(2, 233),
  // Faster, and they keep a NaN of the first argument.
  atMost: lanewise(2, 234),
  atLeast: lanewise(2, 235),
  shiftLeft: { parameters: ["ints", "int"], result: "ints", code: simd(171) },
  shiftRight: { parameters: ["ints", "int"], result: "ints", code: simd(172) },
  truncate: { parameters: ["floats"], result: "ints", code: simd(248) },
  bitsOf: { parameters: ["floats"], result: "ints", code: [] },
  fromBits: { parameters: ["ints"], result: "floats", code: [] },
  firstLane: { parameters: ["floats"], result: "float", code: [...simd(31), 0] },
  // Moves each lane down by one, and the first to the end. The shuffle's second operand is a zero.
  rotate: {
    parameters: ["floats"],
    result: "floats",
    code: [0x41, 0, ...simd(17), ...simd(13), ...Array.from({ length: 16 }, (_, byte) => (byte + 4) % 16)],
  },
  laneNumbers: {
    parameters: [],
    result: "ints",
    code: [...simd(12), ...[0, 1, 2, 3].flatMap((lane) => [lane, 0, 0, 0])],
  },
  // The one access by byte address, which spares a shift in the matrix product's inner loop.
  splatByte: { parameters: ["int"], result: "floats", code: [...simd(9), 2, 0] },
};

/** The heap seen as an array of each type: `floats[i]` is words i to i + 3. */
export const ACCESSORS: Record<Type, { load: number[]; store: number[] }> = {
  int: { load: [0x28], store: [0x36] },
  float: { load: [0x2a], store: [0x38] },
  ints: { load: simd(0), store: simd(11) },
  floats: { load: simd(0), store: simd(11) },
};

const WIDENINGS: Record<string, number[]> = {
  "int to float": [0xb2],
  "int to ints": simd(17),
  "int to floats": [0xb2, ...simd(19)],
  "float to floats": simd(19),
  "ints to floats": simd(250),
};

/** The code of `value` as a `type`. Integers become floats and scalars fill every lane; nothing else is implicit. */
export function widen(value: Value, type: Type): number[] {
  const conversion = value.type === type ? [] : WIDENINGS[`${value.type} to ${type}`];
  if (!conversion) throw new Error(`Expected ${type}, got ${value.type}`);
  return [...value.code, ...conversion];
}

/** The narrowest type that both can widen to. */
export function commonType(a: Type, b: Type): Type {
  const scalar = a.startsWith("float") || b.startsWith("float") ? "float" : "int";
  return a.endsWith("s") || b.endsWith("s") ? `${scalar}s` : scalar;
}
