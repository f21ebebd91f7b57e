import { type Block, coalesce, countOf, type Loop, sizeOf, stridesOf, type Workspace } from "../workspace.js";

// A task is one row. Two tables say where each row starts.
export const COPY = `
function copy(begin, end, targets, sources, width, targetStep, sourceStep) {
  for (let row = begin; row < end; row += 1) {
    let to = int[targets + row];
    let from = int[sources + row];
    let i = 0;
    if (targetStep == 1 & sourceStep == 1) for (; i + 4 <= width; i += 4) ints[to + i] = ints[from + i];
    if (targetStep == 1 & sourceStep == 0) for (; i + 4 <= width; i += 4) ints[to + i] = int[from];
    for (; i < width; i += 1) int[to + i * targetStep] = int[from + i * sourceStep];
  }
}`;

/** Elements of the heap picked out by strides, which may be zero or negative. */
export interface Strided {
  address: number;
  strides: readonly number[];
}

/** The part of `block` that starts at the index `begin`. */
export function startingAt(block: Block, begin: readonly number[]): Strided {
  const strides = stridesOf(block.shape);
  return { address: begin.reduce((address, index, axis) => address + index * strides[axis], block.address), strides };
}

export function copy(space: Workspace, shape: readonly number[], target: Strided, source: Strided): void {
  const [targets, sources] = coalesce(shape, [target.strides, source.strides]);
  const [width, targetStep] = targets.pop() as Loop;
  const [, sourceStep] = sources.pop() as Loop;
  const tables = [space.table(targets, target.address), space.table(sources, source.address)];
  space.pool.run("copy", countOf(targets), sizeOf(shape), [...tables, width, targetStep, sourceStep]);
}

/** A row-major copy of `source`. */
export function collect(space: Workspace, shape: number[], dtype: Block["dtype"], source: Strided): Block {
  const result = space.allocate(shape, dtype);
  copy(space, shape, startingAt(result, []), source);
  return result;
}

export function slice(space: Workspace, x: Block, begin: readonly number[], shape: number[]): Block {
  return sizeOf(shape) === sizeOf(x.shape) ? { ...x, shape } : collect(space, shape, x.dtype, startingAt(x, begin));
}

export function transpose(space: Workspace, x: Block, order: readonly number[]): Block {
  const strides = stridesOf(x.shape);
  const shape = order.map((axis) => x.shape[axis]);
  return collect(space, shape, x.dtype, { address: x.address, strides: order.map((axis) => strides[axis]) });
}

export function pad(space: Workspace, x: Block, paddings: readonly (readonly number[])[], value = 0): Block {
  if (paddings.every(([before, after]) => before === 0 && after === 0)) return x;
  const shape = x.shape.map((length, axis) => paddings[axis][0] + length + paddings[axis][1]);
  const result = space.filled(shape, value, x.dtype);
  const begin = paddings.map(([before]) => before);
  copy(space, x.shape, startingAt(result, begin), startingAt(x, []));
  return result;
}

/** Picks `indices` along `axis`. With `batches`, the leading axes and the indices are each cut into that many parts. */
export function gather(space: Workspace, x: Block, axis: number, indices: ArrayLike<number>, batches = 1): Block {
  const count = indices.length / batches;
  const outer = sizeOf(x.shape.slice(0, axis));
  const width = sizeOf(x.shape.slice(axis + 1));
  const result = space.allocate(x.shape.with(axis, count), x.dtype);
  const targets = space.table([[outer * count, width]], result.address);
  const sources = space.allocate([outer * count], "int32").address;
  const { ints } = space.heap;
  for (let index = 0; index < outer; index++) {
    const start = x.address + index * x.shape[axis] * width;
    const first = Math.floor(index / (outer / batches)) * count;
    for (let pick = 0; pick < count; pick++)
      ints[sources + index * count + pick] = start + indices[first + pick] * width;
  }
  space.pool.run("copy", outer * count, outer * count * width, [targets, sources, width, 1, 1]);
  return result;
}
