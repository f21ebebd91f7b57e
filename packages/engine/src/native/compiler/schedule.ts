import { type Kernel, type Piece, piecesOf } from "./kernel.js";
import type { LibraryCall } from "./lower/builder.js";

/** Tasks that may run at once. Each is the pieces that one thread runs in order. */
export type Stage = Piece[][];

const T = (name: string, value: number): number => Number(process.env[name] ?? value);
/** In microseconds: what a piece must be worth for a thread to be called, and for the threads to get several each. */
const LEAST_PIECE = T("T_LEAST", 2);
const SPARE_PIECE = T("T_SPARE", 100);
const MOST_PER_THREAD = T("T_MOST", 4);

/** With several pieces each, a thread that is held up leaves some of its share to the others. */
function pieceCount({ cost }: Kernel, threads: number): number {
  if (threads === 1) return 1;
  const each = Math.min(MOST_PER_THREAD, Math.floor(cost / threads / SPARE_PIECE));
  return each > 1 ? each * threads : Math.max(1, Math.min(threads, Math.floor(cost / LEAST_PIECE)));
}

/** Kernels that depend on earlier ones, as stages. */
export function inOrder(work: readonly (Kernel | LibraryCall)[], threads: number): (Stage | LibraryCall)[] {
  return work.map((step) =>
    "graph" in step ? step : piecesOf(step, pieceCount(step, threads), threads).map((piece) => [piece]),
  );
}

/** Kernels that do not depend on each other, as one stage. */
export function together(kernels: readonly Kernel[], threads: number): Stage {
  const tasks: Stage = [[]];
  const share = Math.max(
    10 * LEAST_PIECE,
    kernels.reduce((total, { cost }) => total + cost, 0) / (2 * MOST_PER_THREAD * threads),
  );
  let filled = 0;
  for (const kernel of kernels) {
    const pieces = piecesOf(kernel, threads === 1 ? 1 : Math.ceil(kernel.cost / share), 1);
    for (const piece of pieces) {
      if (filled >= share) {
        tasks.push([]);
        filled = 0;
      }
      tasks[tasks.length - 1].push(piece);
      filled += kernel.cost / pieces.length;
    }
  }
  return tasks;
}
