import {
  ConfigError,
  HOOKS,
  type HookConfig,
  parseOptions,
  type Registry,
  SCHEDULERS,
  type Schedule,
  type SchedulerConfig,
  type TrainerBaseOptions,
  WRITERS,
  type Writer,
  type WriterConfig,
  z,
} from "@treadle/core";
import { baseOptions, isConfig, isPlainObject } from "@treadle/core/internal";
import { type CollateSource, DATASETS, type DataSource, type LoadedBatch } from "@treadle/data";
import { collateSource, dataSource } from "@treadle/data/internal";
import type { EngineName, EngineOptions, Precision } from "@treadle/engine";
import type { Model } from "@treadle/nn";
import { type WeightSource, weightSources } from "../checkpoint/weight-source.js";
import type { Hook } from "../hooks/hook.js";
import { METRICS, type Metric, type MetricConfig } from "../metrics/metric.js";
import { MODELS, type ModelConfig } from "../models.js";
import { type OptimizerConfig, planOptimizer } from "../optim/build-optimizer.js";
import { type ClipOptions, clipOptions } from "../optim/gradients.js";
import { LossScaler, type LossScalerOptions, lossScalerOptions } from "../optim/loss-scaler.js";
import { Optimizer } from "../optim/optimizer.js";
import type { Scheduler } from "../optim/scheduler.js";
import { placeholder } from "./save-config.js";
import type { Trainer } from "./trainer.js";

/** What a trainer needs of a loader. `DataLoader` is one. */
export interface BatchSource {
  /** Global batches in an epoch, when that is known. */
  readonly length?: number;
  /** Samples in an epoch, when that is known. */
  readonly size?: number;
  /** This rank's shares of an epoch's batches, without the first `start`. */
  batches(epoch: number, start: number): Iterable<LoadedBatch> | AsyncIterable<LoadedBatch>;
  close?(): unknown;
}

/** A trainer's datasets, and how they are cut into batches. */
export interface DataOptions {
  train?: DataSource | BatchSource;
  val?: DataSource | BatchSource;
  /** Samples in one step, over all processes. */
  batchSize: number;
  /** Default: `batchSize`. */
  valBatchSize?: number;
  /** The most samples that go through the model at once. It changes the memory needed, not the update. */
  microBatchSize?: number;
  /** Default true. */
  shuffle?: boolean;
  /** Leave out an epoch's last training batch when it is short. Default false. */
  dropLast?: boolean;
  /** Threads that read ahead; they need datasets named by module or registry entry. Default 0. */
  workers?: number;
  collate?: CollateSource;
  /** Default: `collate`. */
  valCollate?: CollateSource;
}

/** One optimizer, or several by name. */
export type OptimizerSource = OptimizerConfig | Optimizer | Record<string, OptimizerConfig | Optimizer>;

/** A schedule in any of its forms. */
export type SchedulerSource = SchedulerConfig | Schedule | Scheduler;

/** `model`, `data` and `optimizer` are required, unless a subclass overrides their builders. So is a length. */
export interface TrainerOptions<Batch = Record<string, unknown>>
  extends Omit<TrainerBaseOptions, "hooks">,
    ClipOptions {
  model?: Model | ModelConfig;
  data?: DataOptions;
  optimizer?: OptimizerSource;
  /** With several optimizers: one config for all of them, or a record by name. */
  scheduler?: SchedulerSource | Record<string, SchedulerSource>;
  /** What schedules count. Default "updates", which leaves skipped steps out. */
  scheduleBy?: "updates" | "steps";
  /** The type of matrix products and convolutions. Default "float32". */
  precision?: Precision;
  /** Dynamic loss scaling. Default: on for float16 alone. */
  lossScale?: boolean | LossScalerOptions | LossScaler;
  /** How many non-finite steps in a row, with no loss scale left to lower, end the run with an error. Default 10. */
  maxNonFiniteSteps?: number;
  /** Take batch norm's statistics over all processes. Default false. */
  syncBatchNorm?: boolean;
  /** Governs the data's order and every random draw. Default: that of the resumed run, of `setSeed`, or a random one. */
  seed?: number;
  /** Metrics with state, whose scores join those of `evaluate()`. */
  metrics?: readonly (Metric<Batch> | MetricConfig)[];
  hooks?: readonly (Hook<Trainer<Batch>> | HookConfig)[];
  /** Default: JSON lines and TensorBoard when there is a `runDir`. */
  writers?: readonly (Writer | WriterConfig)[];
  /** The folder for the config, logs and checkpoints. Without it nothing is written. */
  runDir?: string;
  /** "auto": the newest sound checkpoint, or a fresh start. `true`: there must be one. Or "best", or a file's path. */
  resume?: boolean | "auto" | "best" | (string & {});
  /** Weights to start a fresh run from. */
  weights?: WeightSource | readonly WeightSource[];
  /** Calls `useEngine` for you. Default: the engine in use, or else "auto". */
  engine?: EngineName | "auto" | (EngineOptions & { name?: EngineName | "auto" });
  /** On SIGINT, SIGTERM and SIGUSR1, finish the step, save, and end the process. Default true. */
  handleSignals?: boolean;
  /** Modules that register things, for loader workers to import. */
  imports?: readonly string[];
}

const anything = z.unknown().optional();
const count = z.int().positive();
const source = z.union([dataSource, z.custom(isBatchSource, "expected a loader")]).optional();
const engineName = z.enum(["auto", "native", "wasm", "tfjs-node"]);

const trainerOptions = z.strictObject({
  model: anything,
  data: z
    .strictObject({
      train: source,
      val: source,
      batchSize: count,
      valBatchSize: count.optional(),
      microBatchSize: count.optional(),
      shuffle: z.boolean().default(true),
      dropLast: z.boolean().default(false),
      workers: z.int().min(0).default(0),
      collate: collateSource.optional(),
      valCollate: collateSource.optional(),
    })
    .optional(),
  optimizer: anything,
  scheduler: anything,
  scheduleBy: z.enum(["updates", "steps"]).default("updates"),
  ...baseOptions.shape,
  ...clipOptions.shape,
  precision: z.enum(["float32", "float16", "bfloat16"]).default("float32"),
  lossScale: z.union([z.boolean(), z.instanceof(LossScaler), lossScalerOptions]).optional(),
  maxNonFiniteSteps: count.default(10),
  syncBatchNorm: z.boolean().default(false),
  seed: z.int().min(0).optional(),
  metrics: z.array(z.unknown()).default([]),
  writers: z.array(z.unknown()).optional(),
  runDir: z.string().min(1).optional(),
  resume: z.union([z.boolean(), z.string().min(1)]).optional(),
  weights: weightSources.optional(),
  engine: z.union([engineName, z.looseObject({ name: engineName.optional() })]).optional(),
  handleSignals: z.boolean().default(true),
  imports: z.array(z.string()).optional(),
});

type Defaulted = "scheduleBy" | "precision" | "maxNonFiniteSteps" | "syncBatchNorm" | "metrics" | "handleSignals";

/** A trainer's options with their defaults. */
export type ResolvedOptions<Batch> = Readonly<TrainerOptions<Batch> & Required<Pick<TrainerOptions<Batch>, Defaulted>>>;

/** Checks all that can be checked without building anything. */
export function resolveOptions<Batch>(options: TrainerOptions<Batch>): ResolvedOptions<Batch> {
  const parsed = parseOptions(trainerOptions, options);
  // Parsing copies objects and lists. The user's own datasets and loaders must stay the ones in use.
  const data = parsed.data && { ...parsed.data, train: options.data?.train, val: options.data?.val };
  const resolved = { ...parsed, data, weights: options.weights } as ResolvedOptions<Batch>;
  describeOptions(resolved);
  return resolved;
}

/**
 * For a subclass with options of its own, which `schema` describes: gives those, checked and with their defaults, and
 * the rest, for `super`. A name that is neither is an error that suggests the nearest of both.
 */
export function splitOptions<Schema extends z.ZodObject, Options extends object>(
  schema: Schema,
  options: Options,
): [own: z.output<Schema>, rest: Omit<Options, keyof Schema["shape"]>] {
  const names = [...Object.keys(schema.shape), ...Object.keys(trainerOptions.shape)];
  const entries = Object.entries(
    parseOptions(z.strictObject(Object.fromEntries(names.map((name) => [name, anything]))), options),
  );
  const pick = (own: boolean): unknown =>
    Object.fromEntries(entries.filter(([name]) => Object.hasOwn(schema.shape, name) === own));
  const rest = { ...(pick(false) as object), [SPLIT_OFF]: { ...splitOff(options), ...(pick(true) as object) } };
  return [parseOptions(schema, pick(true)), rest as unknown as Omit<Options, keyof Schema["shape"]>];
}

/** A symbol, so that it follows the rest through a subclass's spreads and is no option to any schema. */
const SPLIT_OFF = Symbol("options of subclasses");

/** The options that {@link splitOptions} took out of these, as they were given. */
export function splitOff(options: object): object | undefined {
  return Reflect.get(options, SPLIT_OFF);
}

/** The options as `config.json` holds them: registry configs with their defaults, and data by name only. */
export function describeOptions<Batch>(options: ResolvedOptions<Batch>): Record<string, unknown> {
  const { model, data, optimizer, scheduler, hooks, metrics, writers, resume } = options;
  const list = (registry: Checker, items: readonly unknown[] | undefined, path: string): unknown[] | undefined =>
    items?.map((item, index) => describe(registry, item, `${path}[${index}]`));
  const dataset = (value: unknown, path: string): unknown =>
    (isPlainObject(value) && "module" in value) || isTypedIn(value) ? value : describe(DATASETS, value, path);
  const optimizers = optimizer && byName(optimizer, "optimizer");
  const schedulers = scheduler && byName(scheduler, "scheduler");
  return {
    ...options,
    model: describe(MODELS, model, "model"),
    data: data && { ...data, train: dataset(data.train, "data.train"), val: dataset(data.val, "data.val") },
    optimizer: optimizers
      ? mapNamed(optimizers, (config, name) => describeOptimizer(config, `optimizer.${name}`))
      : describeOptimizer(optimizer, "optimizer"),
    scheduler: schedulers
      ? mapNamed(schedulers, (config, name) => describe(SCHEDULERS, config, `scheduler.${name}`))
      : describe(SCHEDULERS, scheduler, "scheduler"),
    hooks: hooks?.map((hook, index) =>
      "type" in Object(hook) ? describe(HOOKS, hook, `hooks[${index}]`) : placeholder((hook as Hook)?.name),
    ),
    metrics: list(METRICS, metrics, "metrics"),
    writers: list(WRITERS, writers, "writers"),
    // Any other value describes one start rather than the run.
    resume: resume === "auto" ? resume : undefined,
  };
}

/** A few samples of plain values, as a YAML config may hold. No other file could give them back. */
function isTypedIn(samples: unknown): boolean {
  let budget = 1000;
  const isPlain = (value: unknown): boolean => {
    if (Array.isArray(value)) return budget-- > 0 && value.every(isPlain);
    return budget-- > 0 && (isPlainObject(value) ? Object.values(value).every(isPlain) : Object(value) !== value);
  };
  return Array.isArray(samples) && isPlain(samples);
}

type Checker = Pick<Registry<unknown>, "check">;

function describe(registry: Checker, value: unknown, path: string): unknown {
  if (value === undefined) return undefined;
  if (!isConfig(value))
    return placeholder(Array.isArray(value) ? `${value.length} samples` : Object(value).constructor?.name);
  // What the user gave wins over what a schema made of it, which may not be valid input.
  return { ...registry.check(value, path), ...(value as object) };
}

function describeOptimizer(config: unknown, path: string): unknown {
  if (config === undefined || config instanceof Optimizer) return config;
  return { ...planOptimizer(config, path).plans[0].rule, ...config };
}

/** The record, when `value` gives several optimizers or schedulers by name rather than one. */
export function byName<T>(value: T | Record<string, T>, path: string): Record<string, T> | undefined {
  if (!isPlainObject(value) || "type" in value) return undefined;
  const parts = Object.values(value);
  if (parts.length === 0) throw new ConfigError(`${path}: expected { type, ...options }, or several by name; got {}.`);
  const isPart = (part: unknown): boolean =>
    typeof part === "function" || (typeof part === "object" && !Array.isArray(part));
  return parts.every(isPart) ? (value as Record<string, T>) : undefined;
}

export function mapNamed<T, U>(record: Record<string, T>, change: (value: T, name: string) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]));
}

export function isBatchSource(value: unknown): value is BatchSource {
  return typeof (value as BatchSource | undefined)?.batches === "function";
}

/** An option that only a subclass's own builder may do without. */
export function required<T>(value: T | undefined, name: string, builder: string): T {
  if (value !== undefined) return value;
  throw new ConfigError(`${name}: this option is required, and was not given. Give it, or override ${builder}().`);
}
