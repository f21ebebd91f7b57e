import { type Block, sizeOf, type Workspace } from "../workspace.js";

const REDUCTIONS = {
  sum: { start: "0.0", join: (a: string, b: string) => `${a} + ${b}`, term: "x" },
  squares: { start: "0.0", join: (a: string, b: string) => `${a} + ${b}`, term: "x * x" },
  max: { start: "-Infinity", join: (a: string, b: string) => `max(${a}, ${b})`, term: "x" },
  min: { start: "Infinity", join: (a: string, b: string) => `min(${a}, ${b})`, term: "x" },
};

export type Reduction = keyof typeof REDUCTIONS;

// A long axis is reduced in pieces of a fixed length, then the pieces likewise. That keeps sums accurate in float32.
const ROW_PIECE = 256;
const COLUMN_PIECE = 32;

// The input is [outer, length, width]. A task is one piece of one outer index.
export const REDUCE = Object.entries(REDUCTIONS)
  .map(
    ([name, { start, join, term }]) => `
function rows_${name}(begin, end, input, y, length, pieces) {
  for (let task = begin; task < end; task += 1) {
    let first = task % pieces * ${ROW_PIECE};
    let from = input + task / pieces * length + first;
    let stop = from + least(${ROW_PIECE}, length - first);
    let total: floats = ${start};
    for (; from + 4 <= stop; from += 4) {
      let x = floats[from];
      total = ${join("total", term)};
    }
    let x = laneNumbers() < stop - from ? floats[from] : ${start};
    total = ${join("total", term)};
    total = ${join("total", "rotate(rotate(total))")};
    float[y + task] = firstLane(${join("total", "rotate(total)")});
  }
}

function columns_${name}(begin, end, input, y, length, pieces, width) {
  for (let task = begin; task < end; task += 1) {
    let first = task % pieces * ${COLUMN_PIECE};
    let top = input + (task / pieces * length + first) * width;
    let bottom = top + least(${COLUMN_PIECE}, length - first) * width;
    for (let column = 0; column < width; column += 4) {
      let total: floats = ${start};
      for (let from = top + column; from < bottom; from += width) {
        let x = floats[from];
        total = ${join("total", term)};
      }
      store(y + task * width + column, total, width - column);
    }
  }
}`,
  )
  .join("\n");

/** Reduces a float32 block over `axes`, which stay in the shape with length 1. `squares` takes one run of axes. */
export function reduce(space: Workspace, reduction: Reduction, x: Block, axes: readonly number[]): Block {
  const shape = [...x.shape];
  let { address } = x;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (!axes.includes(axis)) continue;
    const last = axis;
    while (axes.includes(axis - 1)) axis--;
    const outer = sizeOf(shape.slice(0, axis));
    const width = sizeOf(shape.slice(last + 1));
    let length = sizeOf(shape.slice(axis, last + 1));
    let name = reduction;
    do {
      const pieces = Math.max(1, Math.ceil(length / (width === 1 ? ROW_PIECE : COLUMN_PIECE)));
      const y = space.allocate([outer, pieces, width]).address;
      const kernel = `${width === 1 ? "rows" : "columns"}_${name}`;
      space.pool.run(kernel, outer * pieces, outer * length * width, [address, y, length, pieces, width]);
      [address, length] = [y, pieces];
      if (name === "squares") name = "sum";
    } while (length > 1);
    shape.fill(1, axis, last + 1);
  }
  return { address, shape, dtype: "float32" };
}
