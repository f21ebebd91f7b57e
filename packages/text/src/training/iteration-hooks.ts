import { type HookConfig, parseOptions, z } from "treadle";

/** Options of {@link iterationHooks}, in steps. */
export interface IterationOptions {
  /** Default 50. */
  showIters?: number;
  /** Default 1000. */
  evalIters?: number;
  /** Default 20000. */
  saveIters?: number;
  /** Default 20000. */
  statsIters?: number;
  /** Periodic checkpoints that stay, beside the best. Default 5. */
  keep?: number;
}

const count = z.int().positive();

const iterationOptions = z.strictObject({
  showIters: count.default(50),
  evalIters: count.default(1000),
  saveIters: count.default(20_000),
  statsIters: count.default(20_000),
  keep: count.default(5),
});

/** The stock hooks, set to show, evaluate and save by step rather than by epoch, and to keep the best by `cwr`. */
export function iterationHooks(options: IterationOptions = {}): HookConfig[] {
  const { showIters, evalIters, saveIters, statsIters, keep } = parseOptions(
    iterationOptions,
    options,
    "iterationHooks",
  );
  return [
    { type: "Evaluator", every: { steps: evalIters } },
    { type: "Logger", every: { steps: showIters }, smoothing: 0.98 },
    { type: "ModelStats", every: { steps: statsIters } },
    { type: "Checkpoint", every: { steps: saveIters }, keep, best: { metric: "cwr", mode: "max" } },
  ];
}
