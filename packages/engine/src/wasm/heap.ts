import { MAX_PAGES } from "./compiler/compile.js";

const PAGE_WORDS = 16_384;
const GROWTH_PAGES = 256;
/** A cache line. Kernels may read, never write, this many words past a block, so the heap ends with as many spare. */
const ALIGNMENT = 16;

/** The memory that holds the WASM engine's tensors, with a first-fit allocator. Sizes and addresses count 32-bit words. */
export class Heap {
  /** Shared, so that threads see it and a view made before it grew stays valid. */
  readonly memory: WebAssembly.Memory;
  /** Read these anew after each allocation: an older view does not reach the part that was added. */
  floats: Float32Array;
  ints: Int32Array;
  /** The unused ranges in address order. No two touch, and the last is endless. */
  private readonly gaps = [{ start: 0, end: Number.POSITIVE_INFINITY }];
  private readonly sizes = new Map<number, number>();

  constructor(private readonly maxPages = MAX_PAGES) {
    this.memory = new WebAssembly.Memory({ initial: 1, maximum: maxPages, shared: true });
    this.floats = new Float32Array(this.memory.buffer);
    this.ints = new Int32Array(this.memory.buffer);
  }

  get usedBytes(): number {
    let words = 0;
    for (const size of this.sizes.values()) words += size;
    return words * 4;
  }

  /** The address of a new block, which holds whatever was there before. */
  allocate(words: number): number {
    const size = Math.ceil(Math.max(words, 1) / ALIGNMENT) * ALIGNMENT;
    let index = 0;
    while (this.gaps[index].end - this.gaps[index].start < size) index++;
    const gap = this.gaps[index];
    const address = gap.start;
    if (address + size + ALIGNMENT > this.ints.length) this.grow(address + size + ALIGNMENT, size);
    gap.start += size;
    if (gap.start === gap.end) this.gaps.splice(index, 1);
    this.sizes.set(address, size);
    return address;
  }

  free(start: number): void {
    const end = start + (this.sizes.get(start) as number);
    this.sizes.delete(start);
    let low = 0;
    for (let high = this.gaps.length - 1; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.gaps[middle].start < start) low = middle + 1;
      else high = middle;
    }
    const before = low > 0 && this.gaps[low - 1].end === start ? this.gaps[low - 1] : undefined;
    const after = this.gaps[low].start === end ? this.gaps[low] : undefined;
    if (before) {
      before.end = after?.end ?? end;
      if (after) this.gaps.splice(low, 1);
    } else if (after) after.start = start;
    else this.gaps.splice(low, 0, { start, end });
  }

  private grow(words: number, wanted: number): void {
    const needed = Math.ceil(words / PAGE_WORDS);
    const pages = Math.max(needed, Math.min(needed + GROWTH_PAGES, this.maxPages));
    try {
      this.memory.grow(pages - this.ints.length / PAGE_WORDS);
    } catch (cause) {
      const mib = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MiB`;
      throw new RangeError(
        `The wasm engine is out of memory: it has no room for ${mib(wanted * 4)} more beside the ` +
          `${mib(this.usedBytes)} in use, and can address ${mib(this.maxPages * PAGE_WORDS * 4)} at most. ` +
          "Lower data.microBatchSize, dispose of tensors that are no longer needed, " +
          "or run `npx treadle setup` for the native engine, which has no such limit.",
        { cause },
      );
    }
    this.floats = new Float32Array(this.memory.buffer);
    this.ints = new Int32Array(this.memory.buffer);
  }
}
