/** Rows lie in blocks of this many, column by column, so that four vectors of four hold one column of a block. */
const BLOCK = 16;

/** The WebAssembly functions, over byte addresses: `f` fills in estimates, and `g` skips vectors above a limit. */
type Kernels = {
  f(rows: number, results: number, resultsEnd: number, queryEnd: number): void;
  g(results: number, resultsEnd: number, limit: number): number;
};

/**
 * Squared distances from one point to many, in float32 with WebAssembly's vector instructions. They are only a screen:
 * a row whose estimate is above `limitFor(square)` is certainly not nearer than that, and the few others get measured.
 */
export class DistanceScreen {
  readonly #columns: number;
  readonly #scale: number;
  readonly #query: Float32Array;
  readonly #rows: Float32Array;
  readonly #results: Float32Array;
  readonly #kernels: Kernels;

  constructor(data: Float64Array, count: number, columns: number) {
    const padded = Math.ceil(count / BLOCK) * BLOCK;
    const memory = new WebAssembly.Memory({
      initial: Math.ceil((4 * (columns + padded * (columns + 1) + BLOCK)) / 2 ** 16),
    });
    this.#columns = columns;
    this.#query = new Float32Array(memory.buffer, 0, columns);
    this.#rows = new Float32Array(memory.buffer, 4 * columns, padded * columns);
    this.#results = new Float32Array(memory.buffer, 4 * columns * (padded + 1), padded);
    this.#kernels = new WebAssembly.Instance(new WebAssembly.Module(assemble()), { e: { m: memory } })
      .exports as Kernels;
    // Every value is brought into [-1, 1], which bounds the error of rounding it.
    const shifted = (at: number): number => data[at] - data[at % columns];
    this.#scale = 1 / data.reduce((most, _, at) => Math.max(most, Math.abs(shifted(at))), 1e-300);
    for (let at = 0; at < data.length; at++) {
      this.#rows[this.#start(Math.floor(at / columns)) + BLOCK * (at % columns)] = shifted(at) * this.#scale;
    }
  }

  /** Makes a row the point that distances are measured from. */
  aim(row: number): void {
    const start = this.#start(row);
    for (let column = 0; column < this.#columns; column++) this.#query[column] = this.#rows[start + BLOCK * column];
  }

  /** Overwrites one row with another. */
  move(from: number, to: number): void {
    const [source, target] = [this.#start(from), this.#start(to)];
    for (let at = 0; at < BLOCK * this.#columns; at += BLOCK) this.#rows[target + at] = this.#rows[source + at];
  }

  /** Estimates for the first `count` rows, valid until the next call. */
  estimate(count: number): Float32Array {
    const { byteOffset } = this.#results;
    this.#kernels.f(this.#rows.byteOffset, byteOffset, byteOffset + 4 * count, 4 * this.#columns);
    return this.#results;
  }

  /** The first row from `start` whose last estimate is at most `limit`, or else `end` or more. */
  nextWithin(limit: number, start: number, end: number): number {
    const results = this.#results;
    const base = 4 * this.#columns * (results.length + 1);
    let row = start < end ? (this.#kernels.g(base + 4 * start, base + 4 * end, limit) - base) / 4 : end;
    while (row < end && results[row] > Math.fround(limit)) row++;
    return row;
  }

  /** The largest estimate that a squared distance of `square` can have. */
  limitFor(square: number): number {
    const distance = Math.sqrt(square) * this.#scale + 2e-7 * Math.sqrt(this.#columns);
    return distance * distance * (1 + 2e-7 * (this.#columns + 4));
  }

  #start(row: number): number {
    return (row - (row % BLOCK)) * this.#columns + (row % BLOCK);
  }
}

/** A module that imports the memory `e.m`, with the query at address 0, and exports the kernels. */
function assemble(): Uint8Array<ArrayBuffer> {
  const [rows, results, resultsEnd, queryEnd, column, value, difference, sums] = [0, 1, 2, 3, 4, 5, 6, 7];
  const [get, set, tee] = [0x20, 0x21, 0x22].map((code) => (local: number) => [code, local]);
  const [load, loadSplat, store] = [0x00, 0x09, 0x0b].map((code) => (offset: number) => [0xfd, code, 2, offset]);
  const [add, subtract, multiply] = [0xe4, 0xe5, 0xe6].map((code) => [0xfd, code, 1]);
  const integer = (small: number): number[] => [0x41, 0x80 | small, 0];
  const advance = (local: number, bytes: number): number[] => [...get(local), ...integer(bytes), 0x6a, ...set(local)];
  const whileBelow = (local: number, end: number, ...body: number[][]): number[] => [
    0x03,
    0x40,
    ...body.flat(),
    ...get(local),
    ...get(end),
    0x49,
    0x0d,
    0,
    0x0b,
  ];
  const eachVector = (code: (sum: number, offset: number) => number[][]): number[] =>
    [0, 1, 2, 3].flatMap((vector) => code(sums + vector, 16 * vector).flat());
  const zeroVector = [0xfd, 0x0c, ...new Array<number>(16).fill(0)];

  const code = whileBelow(
    results,
    resultsEnd,
    eachVector((sum) => [zeroVector, set(sum)]),
    [...integer(0), ...set(column)],
    whileBelow(
      column,
      queryEnd,
      [...get(column), ...loadSplat(0), ...set(value)],
      eachVector((sum, offset) => [
        get(rows),
        load(offset),
        get(value),
        subtract,
        tee(difference),
        get(difference),
        multiply,
        get(sum),
        add,
        set(sum),
      ]),
      advance(rows, 4 * BLOCK),
      advance(column, 4),
    ),
    eachVector((sum, offset) => [get(results), get(sum), store(offset)]),
    advance(results, 4 * BLOCK),
  );
  const [splat, atMost, anyTrue] = [0x13, 0x45, 0x53].map((each) => [0xfd, each]);
  const [address, end, limit] = [0, 1, 2];
  const returnIfTrue = [0x04, 0x40, ...get(address), 0x0f, 0x0b];
  const skip = whileBelow(
    address,
    end,
    get(address),
    load(0),
    get(limit),
    splat,
    atMost,
    anyTrue,
    returnIfTrue,
    advance(address, 16),
  );

  const [i32, f32, v128] = [0x7f, 0x7d, 0x7b];
  const sized = (bytes: number[]): number[] => [0x80 | (bytes.length & 0x7f), bytes.length >> 7, ...bytes];
  const name = (letter: string): number[] => [1, letter.charCodeAt(0)];
  const section = (id: number, ...items: number[][]): number[] => [id, ...sized([items.length, ...items.flat()])];
  const types = section(1, [0x60, 4, i32, i32, i32, i32, 0], [0x60, 3, i32, i32, f32, 1, i32]);
  const imports = section(2, [...name("e"), ...name("m"), 2, 0, 0]);
  const functions = section(3, [0], [1]);
  const exports = section(7, [...name("f"), 0, 0], [...name("g"), 0, 1]);
  const bodies = section(10, sized([2, 1, i32, 6, v128, ...code, 0x0b]), sized([0, ...skip, ...get(end), 0x0b]));
  const magicAndVersion = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  return Uint8Array.from([magicAndVersion, types, imports, functions, exports, bodies].flat());
}
