import { ConfigError } from "@treadle/core";
import { didYouMean } from "@treadle/core/internal";
import { type EngineInfo, useEngine } from "@treadle/engine";
import { ensureEngine, supportsPrecision } from "@treadle/engine/internal";
import { type Model, namedWeights } from "@treadle/nn";
import { buildOptimizer, type OptimizerConfig } from "../optim/build-optimizer.js";
import type { LossScaler } from "../optim/loss-scaler.js";
import { Optimizer } from "../optim/optimizer.js";
import { ONLY, Optimization } from "./optimization.js";
import { byName, mapNamed, type OptimizerSource, type ResolvedOptions, type SchedulerSource } from "./options.js";
import type { Trainer } from "./trainer.js";

export async function startEngine({
  engine,
  precision,
}: Pick<ResolvedOptions<unknown>, "engine" | "precision">): Promise<EngineInfo> {
  const { name, ...options } = typeof engine === "object" ? engine : { name: engine };
  const info = await (engine === undefined ? ensureEngine() : useEngine(name, options));
  if (supportsPrecision(precision)) return info;
  throw new ConfigError(
    `precision: the ${info.name} engine cannot compute in ${precision}. Use the native engine (run \`treadle setup\`), or "float32".`,
  );
}

/** Among several, an optimizer with no `parameters` trains the child of the model that has its name. */
export function buildOptimizers(source: OptimizerSource, model: Model): Record<string, Optimizer> {
  const several = byName<OptimizerConfig | Optimizer>(source, "optimizer");
  if (!several) return { [ONLY]: buildOptimizer(source as OptimizerConfig | Optimizer, model) };
  return mapNamed(several, (config, name) => {
    const pattern = `^${name.replace(/[^\w]/g, "\\$&")}(\\.|$)`;
    const own = config instanceof Optimizer ? config : { parameters: { pattern }, ...config };
    return buildOptimizer(own, model, `optimizer.${name}`);
  });
}

/** What an evaluation passes to `computeLoss` as `optimizer`, in turn: nothing, unless there are several. */
export function lossNames(optimizers: Trainer["optimizers"]): (string | undefined)[] {
  const names = Object.keys(optimizers).filter((name) => name !== ONLY);
  return names.length === 0 ? [undefined] : names;
}

/** The schedule that the `scheduler` option gives the optimizer `name`. */
export function scheduleFor(
  option: SchedulerSource | Record<string, SchedulerSource> | undefined,
  name: string,
  names: readonly string[],
): SchedulerSource | undefined {
  const several = option && byName<SchedulerSource>(option, "scheduler");
  if (!several) return option as SchedulerSource | undefined;
  const stray = Object.keys(several).find((key) => !names.includes(key));
  if (stray === undefined) return several[name];
  throw new ConfigError(
    `scheduler.${stray}: no optimizer has that name.${didYouMean(stray, names)} They are ${names.join(", ")}.`,
  );
}

export function createOptimization(
  { options, model, optimizers, group, spans }: Trainer<unknown>,
  schedulers: Trainer["schedulers"],
  scaler: LossScaler,
): Optimization {
  return new Optimization({
    ...options,
    optimizers,
    schedulers,
    scaler,
    group,
    spans,
    buffers: namedWeights(model).filter(({ kind }) => kind === "buffer"),
    microBatchSize: options.data?.microBatchSize,
    syncBatchNorm: options.syncBatchNorm && group.worldSize > 1,
  });
}
