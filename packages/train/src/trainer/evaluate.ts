import type { DataSource } from "@treadle/data";
import { type tf, withPrecision } from "@treadle/engine";
import { selectRandomStream } from "@treadle/engine/internal";
import { setTraining } from "@treadle/nn";
import { rememberModes } from "@treadle/nn/internal";
import type { Metric, MetricConfig } from "../metrics/metric.js";
import { type Assembly, STREAM } from "./assembly.js";
import { lossNames } from "./build-parts.js";
import { buildMetrics, runEvaluation } from "./evaluation-pass.js";
import { closeLoader, openLoader } from "./open-loader.js";
import { type BatchSource, required } from "./options.js";

/** What one evaluation may do differently. */
export interface EvaluateOptions<Batch> {
  /** Default: `data.val`. */
  data?: DataSource | BatchSource;
  /** Default: the trainer's. */
  metrics?: readonly (Metric<Batch> | MetricConfig)[];
  /** Tensors by path that stand in for the model's during this evaluation. */
  weights?: Readonly<Record<string, tf.Tensor>>;
}

/**
 * Puts the trainer into evaluation, calls the hooks around one pass over the data, and puts it back as it was.
 * @param valLoader The validation loader of a run in progress, which stays open.
 */
export async function evaluate(
  assembly: Assembly,
  valLoader: BatchSource | undefined,
  { data, metrics, weights }: EvaluateOptions<unknown>,
): Promise<Record<string, number>> {
  const modelState = await assembly.prepare();
  const { trainer, overrides } = assembly;
  const { options, model, group, spans, batch, output } = trainer;
  const open = data === undefined ? valLoader : undefined;
  const source = open ?? required(data ?? (await overrides.buildValLoader()), "data.val", "buildValLoader");
  const loader = await openLoader(trainer, source, "val");
  const swaps = modelState.swaps;
  const restoreModes = rememberModes(model);
  try {
    return await spans.run("evaluate", async () => {
      setTraining(model, false);
      await overrides.callHooks("beforeEval");
      if (weights) modelState.swapIn(weights);
      const scores = await runEvaluation({
        loader,
        metrics: metrics ? buildMetrics(metrics) : assembly.metrics,
        optimizers: lossNames(trainer.optimizers),
        microBatchSize: options.data?.microBatchSize,
        group,
        spans,
        computeLoss(piece, { optimizer, ...where }) {
          selectRandomStream(assembly.seed, STREAM.evaluate, where.batch, group.rank, where.piece);
          return withPrecision(options.precision, () => overrides.computeLoss(piece, { training: false, optimizer }));
        },
        afterBatch(seen, result) {
          Object.assign(trainer, { batch: seen, output: result });
          return overrides.callHooks("afterEvalStep");
        },
      });
      await overrides.callHooks("afterEval", scores);
      return scores;
    });
  } finally {
    Object.assign(trainer, { batch, output });
    spans.run("lend", () => modelState.unwind(swaps));
    restoreModes();
    if (!open && loader !== data) await closeLoader(trainer, loader);
  }
}
