import type { Graph } from "../graph/term.js";
import type { Threading } from "../runtime/runtime.js";
import { convolutionWithBias, maskGradients } from "./choose-kernels.js";
import { timeSideBySide, timeSpread } from "./cost.js";
import { fuse, fuseSums } from "./fuse.js";
import { rewrite } from "./rewrite.js";
import { shard } from "./shard.js";
import { simplify } from "./simplify.js";

/** What a function is made for. With the graph, this is all that decides how it is computed. */
export interface Target {
  /** CPU threads to share the work among: 1 on a GPU. */
  threads: number;
  /** Whether oneDNN's fused kernels may be named. */
  oneDnn: boolean;
}

export interface Optimized {
  graph: Graph;
  threading: Threading;
}

const MAX_STRANDS = 16;

/** Makes a graph faster. It runs once for each function, so nothing here costs a step any time. */
export function optimize(recorded: Graph, { threads, oneDnn }: Target): Optimized {
  let graph = rewrite(recorded, { local: simplify });
  graph = rewrite(graph, { pattern: fuse, local: fuseSums });
  graph = rewrite(graph, { pattern: oneDnn ? convolutionWithBias : undefined, local: maskGradients });
  if (threads === 1) return { graph, threading: "spread" };

  // Batch sizes are mostly multiples of a power of two.
  const strands = rewrite(shard(graph, Math.min(MAX_STRANDS, 2 ** Math.floor(Math.log2(threads)))), {});
  return timeSideBySide(strands, threads) < timeSpread(graph, threads)
    ? { graph: strands, threading: "side-by-side" }
    : { graph, threading: "spread" };
}
