import { type ConfigOf, Registry } from "@treadle/core";
import type { Outputs } from "../trainer/loss-result.js";

/** A score that is not a mean of batch means, such as mIoU. An evaluation resets it, feeds it, and computes it. */
export interface Metric<Batch = unknown, State = unknown> {
  reset(): void;
  /** Sees one batch and the `outputs` that `computeLoss` gave for it. It may be async. The tensors are lent. */
  update(batch: Batch, outputs: Outputs): unknown;
  /** The counts so far, as plain data that can be sent to another rank. */
  stateDict(): State;
  /** Adds the counts of another rank. */
  merge(state: State): void;
  /** The scores by name. */
  compute(): Record<string, number>;
}

/** The options of each entry of {@link METRICS}, by name. */
export interface MetricTypes {}

/** `{ type, ...options }` for an entry of {@link METRICS}. */
export type MetricConfig = ConfigOf<MetricTypes>;

/** The metrics that a config can name. */
export const METRICS = new Registry<Metric, MetricTypes>("metric");
