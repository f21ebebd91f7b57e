import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { ConfigError, type TrainerBase } from "@treadle/core";
import { describeValue, isPlainObject } from "@treadle/core/internal";
import type { ProcessGroup } from "@treadle/distributed";
import { tf } from "@treadle/engine";
import { METRICS, type Metric, type MetricConfig } from "../metrics/metric.js";
import { HeldLoss } from "./held-loss.js";
import { type LiveBatch, liveBatches } from "./live-batch.js";
import { type ComputedLoss, checkComputedLoss, type Outputs, type StepOutput } from "./loss-result.js";
import type { BatchSource } from "./options.js";
import { addReading, foldMeans, means, mergeTallies, type Tally } from "./tally.js";

export interface EvaluationJob {
  loader: BatchSource;
  metrics: readonly Metric[];
  /** The names to call `computeLoss` with: one `undefined` unless there are several optimizers. */
  optimizers: readonly (string | undefined)[];
  microBatchSize: number | undefined;
  group: ProcessGroup;
  spans: TrainerBase["spans"];
  computeLoss(batch: unknown, where: { optimizer: string | undefined; batch: number; piece: number }): ComputedLoss;
  afterBatch(batch: unknown, output: StepOutput): Promise<void>;
}

export function buildMetrics(configs: readonly (Metric | MetricConfig)[]): Metric[] {
  return configs.map((config, index) => {
    const metric = METRICS.build(config, undefined, `metrics[${index}]`);
    for (const method of ["reset", "update", "stateDict", "merge", "compute"] as const) {
      if (typeof metric?.[method] === "function") continue;
      throw new ConfigError(
        `metrics[${index}].${method}: expected a method; got ${describeValue(metric?.[method])}. A metric has reset, update, stateDict, merge and compute.`,
      );
    }
    return metric;
  });
}

/** One pass over the data. Each sample counts once, on the rank whose share it is, and every rank gets the scores. */
export async function runEvaluation(job: EvaluationJob): Promise<Record<string, number>> {
  const { loader, metrics, optimizers, group } = job;
  let tallies: Tally[] = optimizers.map(() => ({}));
  for (const metric of metrics) metric.reset();

  let index = 0;
  for await (const live of liveBatches(loader, { epoch: 0, spans: job.spans })) {
    if (live.loaded.size > 0) {
      const ofBatch = await evaluateBatch(job, live, index);
      tallies = tallies.map((tally, turn) => mergeTallies([tally, ofBatch[turn]]));
    }
    index++;
    await yieldToEventLoop();
  }

  if (group.worldSize > 1) {
    const reports = group.allGather({ tallies, states: metrics.map((metric) => metric.stateDict()) });
    tallies = tallies.map((_, turn) => mergeTallies(reports.map((report) => report.tallies[turn])));
    for (const [position, metric] of metrics.entries()) {
      metric.reset();
      for (const { states } of reports) metric.merge(states[position]);
    }
  }
  // With nothing to average, a loss of 0 would pass for the best ever seen.
  return Object.assign(fold(tallies, optimizers, Number.NaN), ...metrics.map(scoresOf));
}

function scoresOf(metric: Metric, index: number): Record<string, number> {
  const scores: unknown = metric.compute();
  if (isPlainObject(scores)) return scores as Record<string, number>;
  throw new ConfigError(
    `metrics[${index}].compute: expected it to return scores by name, such as { accuracy }; got ${describeValue(scores)}.`,
  );
}

async function evaluateBatch(job: EvaluationJob, live: LiveBatch, index: number): Promise<Tally[]> {
  const tallies: Tally[] = job.optimizers.map(() => ({}));
  const parts: Outputs[] = [];
  for (const [number, piece] of live.pieces(live.batch, job.microBatchSize).entries()) {
    const batch = live.own(piece.open());
    const outputs: Outputs = {};
    for (const [turn, optimizer] of job.optimizers.entries()) {
      let held!: HeldLoss;
      tf.tidy(() => {
        const result = job.computeLoss(batch, { optimizer, batch: index, piece: number });
        checkComputedLoss(result);
        held = new HeldLoss(result, piece.size);
      });
      Object.assign(outputs, live.own(held.takeOutputs()));
      addReading(tallies[turn], held.read());
    }
    for (const metric of job.metrics) await metric.update(batch, outputs);
    parts.push(outputs);
  }
  await job.afterBatch(live.batch, live.output(fold(tallies, job.optimizers, 0), parts));
  return tallies;
}

function fold(
  tallies: readonly Tally[],
  optimizers: EvaluationJob["optimizers"],
  empty: number,
): Record<string, number> {
  const values: Record<string, number> = {};
  for (const [turn, optimizer] of optimizers.entries()) foldMeans(values, means(tallies[turn], empty), optimizer);
  return values;
}
