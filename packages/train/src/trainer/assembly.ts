import { randomInt } from "node:crypto";
import type { State } from "@treadle/core";
import type { DataSource } from "@treadle/data";
import type { EngineInfo } from "@treadle/engine";
import { getSeed, selectRandomStream } from "@treadle/engine/internal";
import { type Model, namedWeights, setTraining } from "@treadle/nn";
import { loadWeights } from "../checkpoint/load-weights.js";
import { openRunFolder } from "../checkpoint/run-folder.js";
import type { Metric } from "../metrics/metric.js";
import type { LossScaler } from "../optim/loss-scaler.js";
import type { Optimizer } from "../optim/optimizer.js";
import { buildScheduler, type Scheduler } from "../optim/scheduler.js";
import { buildOptimizers, createOptimization, startEngine } from "./build-parts.js";
import { buildMetrics } from "./evaluation-pass.js";
import type { ComputedLoss, LossContext } from "./loss-result.js";
import { ModelState } from "./model-state.js";
import type { LossPlace, Optimization } from "./optimization.js";
import { type BatchSource, type OptimizerSource, required, type SchedulerSource } from "./options.js";
import { broadcastWeights } from "./rank-sync.js";
import type { RunIdentity } from "./run-identity.js";
import type { Trainer } from "./trainer.js";

export type Awaitable<T> = T | Promise<T>;

/** Keeps the random draws of one kind of work apart from the others'. */
export const STREAM = { build: 0, hooks: 1, train: 2, evaluate: 3 };

/** A trainer's protected methods, as the code that works for it calls them. */
export interface Overrides {
  computeLoss(batch: unknown, context: LossContext): ComputedLoss;
  callHooks(phase: "beforeEval" | "afterEvalStep" | "afterEval", ...details: unknown[]): Promise<void>;
  buildModel(): Awaitable<Model>;
  buildOptimizer(): Awaitable<OptimizerSource>;
  buildScheduler(optimizer: Optimizer, name: string): Awaitable<SchedulerSource | undefined>;
  buildScaler(): Awaitable<LossScaler>;
  buildTrainLoader(): Awaitable<BatchSource | DataSource>;
  buildValLoader(): Awaitable<BatchSource | DataSource | undefined>;
}

/** Calls a trainer's builders, each once and in the right order, and keeps the parts that users do not see. */
export class Assembly {
  seed = 0;
  weights: ModelState | undefined;
  metrics: readonly Metric[] = [];
  optimization: Optimization | undefined;
  readonly overrides: Overrides;

  /** @param hasOptimizer Whether an option or a subclass gives one. Without, the trainer can only evaluate. */
  constructor(
    readonly trainer: Trainer<unknown>,
    readonly hasOptimizer: () => boolean,
  ) {
    this.overrides = trainer as unknown as Overrides;
  }

  /** Starts the engine, settles the seed, and builds what both training and evaluation need. */
  async assemble(saved: State | undefined, { trains }: { trains: boolean }): Promise<EngineInfo> {
    const { trainer, overrides } = this;
    const { options, group } = trainer;
    if (trains && !this.hasOptimizer()) required(undefined, "optimizer", "buildOptimizer");
    const engine = await startEngine(options);
    if (this.weights && !saved) return engine;
    const seed = options.seed ?? (saved?.run as RunIdentity | undefined)?.seed ?? getSeed() ?? randomInt(2 ** 31);
    this.seed = group.broadcastValue(seed);
    if (this.weights) return engine;

    selectRandomStream(this.seed, STREAM.build);
    trainer.model = await overrides.buildModel();
    const weights = namedWeights(trainer.model);
    if (this.hasOptimizer()) trainer.optimizers = buildOptimizers(await overrides.buildOptimizer(), trainer.model);
    this.metrics = buildMetrics(options.metrics);
    if (options.weights && !saved) await loadWeights(trainer.model, options.weights, { logger: trainer.logger });
    broadcastWeights(weights, group);
    this.weights = new ModelState(weights);
    return engine;
  }

  /** Assembles for use without training, from `resume` if that is set, and changes no file. */
  async prepare(): Promise<ModelState> {
    if (this.weights) return this.weights;
    const { trainer } = this;
    const { options, group, logger } = trainer;
    const folder = await openRunFolder({ ...options, group, logger, readOnly: true });
    try {
      const state = folder.resumed?.state;
      await this.assemble(state, { trains: false });
      if (state) {
        // Hooks that only training has are not here to take their state.
        const present = ([name]: [string, unknown]): boolean => trainer.hooks.some((hook) => hook.name === name);
        const hooks = Object.fromEntries(Object.entries(state.hooks as State).filter(present));
        await trainer.restore({ ...state, hooks });
      }
      setTraining(trainer.model, false);
      return this.weights as unknown as ModelState;
    } finally {
      folder.resumed?.dispose();
      await folder.close();
    }
  }

  /** Builds the schedules and the scaler. It comes last, since schedules need the length of the run. */
  async completeForTraining(): Promise<void> {
    if (this.optimization) return;
    const { trainer, overrides } = this;
    const { totalSteps, stepsPerEpoch } = trainer;
    const schedulers: Record<string, Scheduler | undefined> = {};
    for (const [name, optimizer] of Object.entries(trainer.optimizers)) {
      const source = await overrides.buildScheduler(optimizer, name);
      schedulers[name] = source && buildScheduler(source, optimizer, { totalSteps, stepsPerEpoch });
    }
    trainer.schedulers = schedulers;
    trainer.scaler = await overrides.buildScaler();
    this.optimization = createOptimization(trainer, schedulers, trainer.scaler);
  }

  /** `computeLoss` for one piece of a training step, with that piece's own random numbers. */
  trainingLoss(step: number, batch: unknown, { optimizer, turn, piece }: LossPlace): ComputedLoss {
    selectRandomStream(this.seed, STREAM.train, step, this.trainer.rank, piece, turn);
    return this.overrides.computeLoss(batch, { training: true, optimizer });
  }
}
