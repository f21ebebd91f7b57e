import { TYPE_CODES, unsigned } from "./instructions.js";
import { Parser } from "./parser.js";

/** All that 32-bit addresses reach, in pages of 64 KiB. */
export const MAX_PAGES = 65_536;

const HEADER = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTIONS = { types: 1, imports: 2, functions: 3, exports: 7, code: 10 };
const SHARED_MEMORY = [2, 3, 1, ...unsigned(MAX_PAGES)];

/**
 * Compiles kernels to a WebAssembly module that imports the shared memory `env.heap` and exports every function.
 * The kernels ship as source, so no binary is kept and nobody needs a toolchain.
 *
 * The language looks like TypeScript: `function`, `let`, `if`, `for`, `return`, arithmetic, comparisons, `&`, `|`, `?:`.
 * - Types are `int` (the default for a parameter), `float`, and the four-lane `ints` and `floats`.
 * - Addresses count 32-bit words. `float[p]` reads or writes one, `floats[p]` four, and `floats[p, 4]` the next four.
 * - Comparing lanes gives a mask, and `mask ? a : b` chooses lane by lane.
 * - A function is declared before its use. instructions.ts lists those built in.
 */
export function compile(source: string): WebAssembly.Module {
  const functions = new Parser(source).functions();
  const types = functions.map(({ signature: { parameters, result } }) => [
    0x60,
    ...sized(parameters.map((type) => TYPE_CODES[type])),
    ...sized(result ? [TYPE_CODES[result]] : []),
  ]);
  const exports = functions.map(({ name }, index) => [...text(name), 0, ...unsigned(index)]);
  const bodies = functions.map(({ locals, code }) =>
    sized(vector(locals.map((type) => [1, TYPE_CODES[type]])).concat(code)),
  );
  const typeOfEach = functions.map((_, index) => unsigned(index));
  const bytes = HEADER.concat(
    section(SECTIONS.types, types),
    section(SECTIONS.imports, [[...text("env"), ...text("heap"), ...SHARED_MEMORY]]),
    section(SECTIONS.functions, typeOfEach),
    section(SECTIONS.exports, exports),
    section(SECTIONS.code, bodies),
  );
  return new WebAssembly.Module(Uint8Array.from(bytes));
}

function sized(bytes: number[]): number[] {
  return unsigned(bytes.length).concat(bytes);
}

function text(name: string): number[] {
  return sized([...Buffer.from(name)]);
}

function vector(items: number[][]): number[] {
  return unsigned(items.length).concat(...items);
}

function section(id: number, items: number[][]): number[] {
  return [id].concat(sized(vector(items)));
}
