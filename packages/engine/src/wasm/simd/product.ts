import { countOf, type Loop, type Workspace } from "../workspace.js";
import { unroll } from "./helpers.js";

/**
 * `c[batch, row, column]` = the sum over `depth` of `a[batch, row, depth] * b[batch, depth, column]`.
 *
 * Each index but the column is any nest of loops, so that one kernel serves matrix products (transposed, batched or
 * broadcast) and convolutions with both their gradients, and no patch matrix is ever built.
 */
export interface Product {
  a: { address: number; batch?: Loop[]; rows: Loop[]; depth: Loop[] };
  b: { address: number; batch?: Loop[]; depth: Loop[]; columns: Loop };
  /** Its columns lie side by side. */
  c: { address: number; batch?: Loop[]; rows: Loop[] };
}

/** Sums run over this much depth in registers, and what they read stays in the first-level cache. */
const DEPTH_BLOCK = 256;
const COLUMN_BLOCK = 128;

const step = (offset: number): string => `{
  let at = int[depths, ${offset}];
  let left = floats[b, ${offset * 8}];
  let right = floats[b, ${offset * 8 + 4}];
  ${unroll(4, (row) => `let x = splatByte(a${row} + at); left${row} += x * left; right${row} += x * right;`)}
}`;

export const PRODUCT = `
// Copies b into panels of 8 columns, each contiguous over the depth. A task is one panel of one batch.
function pack(begin, end, batches, depths, depth, columns, stride, packed) {
  let panels = (columns + 7) / 8;
  for (let task = begin; task < end; task += 1) {
    let first = task % panels * 8;
    let count = least(8, columns - first);
    let start = int[batches + task / panels] + first * stride;
    for (let k = 0; k < depth; k += 1) {
      let from = start + int[depths + k];
      let to = packed + (task * depth + k) * 8;
      if (stride == 1) {
        ${unroll(2, (half) => `floats[to, ${half * 4}] = laneNumbers() < count - ${half * 4} ? floats[from, ${half * 4}] : 0.0;`)}
      } else {
        ${unroll(8, (j) => `int[to, ${j}] = ${j} < count ? int[from + ${j} * stride] : 0;`)}
      }
    }
  }
}

function accumulate(to, left: floats, right: floats, width, adds) {
  store(to, adds ? floats[to] + left : left, width);
  if (width > 4) store(to + 4, adds ? floats[to, 4] + right : right, width - 4);
}

// Up to 4 rows by 8 columns: 8 sums, 2 vectors of b and one value of a fit the 16 registers of x86.
function tile(a0, a1, a2, a3, depths, depth, b, c, cRows, height, width, adds) {
  ${unroll(4, (row) => `let left${row}: floats = 0.0; let right${row}: floats = 0.0;`)}
  for (let stop = depths + depth; depths < stop; depths += 1) {
    ${step(0)}
    b += 8;
  }
  if (height >= 4 & width >= 8) {
    ${unroll(
      4,
      (row) => `let to = c + int[cRows, ${row}];
    floats[to] = adds ? floats[to] + left${row} : left${row};
    floats[to, 4] = adds ? floats[to, 4] + right${row} : right${row};`,
    )}
  } else {
    ${unroll(4, (row) => `if (${row} < height) accumulate(c + int[cRows, ${row}], left${row}, right${row}, width, adds);`)}
  }
}

// A task is one block of rows by one block of columns of one batch. aDepths counts bytes.
function product(begin, end, rows, columns, depth, rowBlock, aBatches, aRows, aDepths, packed, cBatches, cRows) {
  let panels = (columns + 7) / 8;
  let rowBlocks = (rows + rowBlock - 1) / rowBlock;
  let columnBlocks = (columns + ${COLUMN_BLOCK - 1}) / ${COLUMN_BLOCK};
  for (let task = begin; task < end; task += 1) {
    let batch = task / rowBlocks / columnBlocks;
    let top = task % rowBlocks * rowBlock;
    let bottom = least(rows, top + rowBlock);
    let first = task / rowBlocks % columnBlocks * ${COLUMN_BLOCK};
    let last = least(columns, first + ${COLUMN_BLOCK});
    let a = int[aBatches + batch];
    let c = int[cBatches + batch];
    for (let k = 0; k == 0 | k < depth; k += ${DEPTH_BLOCK}) {
      let count = least(${DEPTH_BLOCK}, depth - k);
      for (let row = top; row < bottom; row += 4) {
        ${unroll(4, (i) => `let a${i} = 4 * (a + int[aRows + (row + ${i} < rows ? row + ${i} : row)]);`)}
        for (let column = first; column < last; column += 8) {
          let b = packed + ((batch * panels + column / 8) * depth + k) * 8;
          tile(a0, a1, a2, a3, aDepths + k, count, b, c + column, cRows + row, rows - row, columns - column, k);
        }
      }
    }
  }
}

// A task is one row.
function channelwise(begin, end, channels, depth, aRows, aDepths, bDepths, cRows) {
  for (let row = begin; row < end; row += 1) {
    for (let k = 0; k == 0 | k < depth; k += ${DEPTH_BLOCK}) {
      let stop = least(depth, k + ${DEPTH_BLOCK});
      for (let channel = 0; channel < channels; channel += 8) {
        let a = int[aRows + row] + channel;
        let left: floats = 0.0;
        let right: floats = 0.0;
        for (let i = k; i < stop; i += 1) {
          let x = a + int[aDepths + i];
          let y = channel + int[bDepths + i];
          left += floats[x] * floats[y];
          right += floats[x, 4] * floats[y, 4];
        }
        accumulate(int[cRows + row] + channel, left, right, channels - channel, k);
      }
    }
  }
}`;

/** Computes a {@link Product}. */
export function multiply(space: Workspace, { a, b, c }: Product): void {
  const [batches, rows, depth] = [a.batch ?? [], a.rows, a.depth].map(countOf);
  const [columns, stride] = b.columns;
  const panels = batches * Math.ceil(columns / 8);
  const packed = space.allocate([panels, depth, 8]).address;
  const bTables = [space.table(b.batch ?? [], b.address), space.table(b.depth)];
  space.pool.run("pack", panels, panels * depth * 8, [...bTables, depth, columns, stride, packed]);

  const rowBlock = batches * rows >= 512 ? 32 : 8;
  const tasks = batches * Math.ceil(rows / rowBlock) * Math.ceil(columns / COLUMN_BLOCK);
  const aDepths = space.table(a.depth.map(([count, words]) => [count, words * 4]));
  const aTables = [space.table(a.batch ?? [], a.address), space.table(a.rows), aDepths];
  const cTables = [space.table(c.batch ?? [], c.address), space.table(c.rows)];
  const work = (batches * rows * columns * depth) / 8;
  space.pool.run("product", tasks, work, [rows, columns, depth, rowBlock, ...aTables, packed, ...cTables]);
}

/** Like {@link multiply} with no batch, but `a` has the columns too, and they do not mix: a depthwise convolution. */
export function multiplyChannelwise(space: Workspace, { a, b, c }: Product): void {
  const [rows, depth] = [a.rows, a.depth].map(countOf);
  const [channels] = b.columns;
  const aTables = [space.table(a.rows, a.address), space.table(a.depth)];
  const tables = [...aTables, space.table(b.depth, b.address), space.table(c.rows, c.address)];
  space.pool.run("channelwise", rows, (rows * depth * channels) / 2, [channels, depth, ...tables]);
}
