import type { Heap } from "./heap.js";
import type { ThreadPool } from "./thread-pool.js";

/** A row-major array on the heap. Every element takes one word, a `bool` too. */
export interface Block {
  address: number;
  shape: number[];
  dtype: "float32" | "int32" | "bool";
}

/** One loop over an array: how many times it runs, and how many words it moves each time. */
export type Loop = [count: number, stride: number];

export function sizeOf(shape: readonly number[]): number {
  let size = 1;
  for (const length of shape) size *= length;
  return size;
}

export function stridesOf(shape: readonly number[]): number[] {
  const strides = shape.map(() => 1);
  for (let axis = shape.length - 2; axis >= 0; axis--) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

/** The strides that walk an array of `shape` as though it were broadcast to `target`. */
export function broadcastStrides(shape: readonly number[], target: readonly number[]): number[] {
  const strides = stridesOf(shape);
  const missing = target.length - shape.length;
  return target.map((_, axis) => (axis < missing || shape[axis - missing] === 1 ? 0 : strides[axis - missing]));
}

/** Joins neighbouring axes that every array walks as one. For each array, it gives at least one loop. */
export function coalesce(shape: readonly number[], stridesOfEach: readonly (readonly number[])[]): Loop[][] {
  const loops: Loop[][] = stridesOfEach.map(() => []);
  shape.forEach((count, axis) => {
    if (count === 1) return;
    const joins = loops.every((own, index) => own.at(-1)?.[1] === stridesOfEach[index][axis] * count);
    loops.forEach((own, index) => {
      own.push([joins ? (own.pop() as Loop)[0] * count : count, stridesOfEach[index][axis]]);
    });
  });
  return loops.map((own) => (own.length > 0 ? own : [[1, 1]]));
}

export function countOf(loops: readonly Loop[]): number {
  let count = 1;
  for (const loop of loops) count *= loop[0];
  return count;
}

export function reshape(block: Block, shape: number[]): Block {
  return { address: block.address, shape, dtype: block.dtype };
}

/** What one tfjs kernel works with. All that it allocates is freed when it ends, except for its results. */
export class Workspace {
  private readonly owned: number[] = [];

  constructor(
    readonly heap: Heap,
    readonly pool: ThreadPool,
  ) {}

  /** A block whose contents are undefined. */
  allocate(shape: number[], dtype: Block["dtype"] = "float32"): Block {
    if (!shape.every((length) => Number.isInteger(length) && length >= 0)) {
      throw new Error(`An op's arguments call for the impossible shape [${shape}]. Is a window larger than its input?`);
    }
    const address = this.heap.allocate(sizeOf(shape));
    this.owned.push(address);
    return { address, shape, dtype };
  }

  filled(shape: number[], value: number, dtype: Block["dtype"] = "float32"): Block {
    const block = this.allocate(shape, dtype);
    this.view(block).fill(value);
    return block;
  }

  view({ address, shape, dtype }: Block): Float32Array | Int32Array {
    return (dtype === "float32" ? this.heap.floats : this.heap.ints).subarray(address, address + sizeOf(shape));
  }

  /** The address of a table of the positions that nested `loops` visit from `start`. */
  table(loops: readonly Loop[], start = 0): number {
    const total = countOf(loops);
    const { address } = this.allocate([total], "int32");
    if (total === 0) return address;
    const { ints } = this.heap;
    ints[address] = start;
    for (let axis = loops.length - 1, written = 1; axis >= 0; axis--) {
      const [count, stride] = loops[axis];
      const end = address + written * count;
      for (let to = address + written; to < end; to++) ints[to] = ints[to - written] + stride;
      written *= count;
    }
    return address;
  }

  /** Hands a block over to the caller. False when it was not allocated here. */
  disown(address: number): boolean {
    const index = this.owned.lastIndexOf(address);
    if (index >= 0) this.owned.splice(index, 1);
    return index >= 0;
  }

  release(): void {
    for (const address of this.owned.splice(0)) this.heap.free(address);
  }
}
