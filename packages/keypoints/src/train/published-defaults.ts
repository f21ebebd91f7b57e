import type { TrainerOptions, WeightSource } from "treadle";
import type { PairBatch } from "../data/pair-batch.js";

type Options = TrainerOptions<PairBatch>;

/** A trainer's options, with `batchSize` optional. */
export type PairTrainerOptions = Omit<Options, "data"> & { data?: Partial<NonNullable<Options["data"]>> };

/** Fills what the user left out with DarkFeat's settings. */
export function withPublishedDefaults(options: PairTrainerOptions): Options {
  const { data, hooks = [], runDir, steps, weights } = options;
  const lacks = (name: string): boolean =>
    !hooks.some((hook) => Object(hook).type === name || Object(hook).name === name);
  const added = [{ type: "KeypointPictures" }, { type: "Checkpoint", every: { steps: 10_000, epochs: 1 } }] as const;
  return {
    ...options,
    model: options.model ?? { type: "QuadL2Net" },
    data: { ...data, batchSize: data?.batchSize ?? 2, collate: data?.collate ?? "PairBatch" },
    optimizer: options.optimizer ?? { type: "SGD", lr: 0.1, momentum: 0.9, weightDecay: 1e-4 },
    scheduler: options.scheduler ?? { type: "StepLR", stepSize: 200_000, gamma: 0.1 },
    scheduleBy: options.scheduleBy ?? "steps",
    epochs: options.epochs ?? (steps === undefined ? 2 : undefined),
    hooks:
      runDir === undefined || !Array.isArray(hooks) ? hooks : [...hooks, ...added.filter(({ type }) => lacks(type))],
    weights: weights && excusingConfidence(weights),
  };
}

/** Weights from before stage 2 may lack `clf`, and nothing else: load the rest strictly, then `clf` if it is there. */
function excusingConfidence(weights: WeightSource | readonly WeightSource[]): Options["weights"] {
  const source = typeof weights === "string" ? { from: weights } : weights;
  if (
    !("from" in Object(source)) ||
    Array.isArray(source) ||
    ["strict", "drop", "children"].some((key) => key in source)
  )
    return weights;
  return [
    { ...source, drop: ["clf"] },
    { ...source, strict: false },
  ] as WeightSource[];
}
