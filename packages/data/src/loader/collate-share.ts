import { ConfigError } from "@treadle/core";
import { describeValue, messageOf } from "@treadle/core/internal";
import { markRecyclable } from "../batch-buffers.js";
import { CollateError, defaultCollate } from "../collate.js";
import { type Collate, type CollateSource, type HostBatch, isPromise, type OpenDataset } from "../dataset.js";
import { COLLATES } from "../registries.js";
import { contextFor, type Plan, type Share } from "./read-share.js";

/** What a loader gives for one global batch. */
export interface LoadedBatch {
  /** This rank's contiguous share of the global batch, collated; undefined when the share is empty. */
  batch: HostBatch | undefined;
  /** Samples in this rank's share. */
  size: number;
  /** Samples over all ranks. */
  globalSize: number;
  /** The share in micro-batches. Only with a custom collate, whose batches cannot be cut by rows. */
  pieces?: { batch: HostBatch; size: number }[];
  /** With the option `standIn`: one sample of the global batch, collated. */
  standIn?: HostBatch;
}

/** The custom collate function in force, if there is one. */
export function chooseCollate(source: CollateSource | undefined, dataset: OpenDataset): Collate | undefined {
  if (source === undefined) return dataset.collate?.bind(dataset);
  const config = typeof source === "string" ? { type: source } : source;
  return COLLATES.build(config as never, undefined, "collate") as Collate;
}

export function collateShare(share: Share, plan: Plan, custom: Collate | undefined): LoadedBatch {
  const { samples, indices, size, globalSize, epoch } = share;
  const collate = (from: number, to: number): HostBatch => {
    try {
      if (!custom)
        return markRecyclable(defaultCollate(to - from === samples.length ? samples : samples.slice(from, to)));
      const batch: unknown = custom(samples.slice(from, to), contextFor("collate", plan.seed, epoch, indices[from]));
      if (typeof batch === "object" && batch !== null && !isPromise(batch)) return batch as HostBatch;
      throw new ConfigError(`collate must return the batch, a record, at once; it gave ${describeValue(batch)}.`);
    } catch (error) {
      if (error instanceof CollateError) {
        throw new ConfigError(`${plan.name}: ${error.explain((at) => `sample ${indices[from + at]}`)}`);
      }
      const which = indices.slice(from, Math.min(to, from + 16)).join(", ") + (to - from > 16 ? ", …" : "");
      throw new Error(`${plan.name}: collate failed on samples ${which}: ${messageOf(error)}`, { cause: error });
    }
  };
  const loaded: LoadedBatch = { batch: size > 0 ? collate(0, size) : undefined, size, globalSize };
  const { microBatchSize = size } = plan;
  if (custom && microBatchSize < size) {
    loaded.pieces = [];
    for (let from = 0; from < size; from += microBatchSize) {
      const to = Math.min(size, from + microBatchSize);
      loaded.pieces.push({ batch: collate(from, to), size: to - from });
    }
  }
  if (plan.standIn) loaded.standIn = collate(0, 1);
  return loaded;
}
