import { randomInt } from "node:crypto";
import { ConfigError, createLogger, type State, TrainerBase, type Writer, type WriterConfig } from "@treadle/core";
import { messageOf, PHASES, type Phase } from "@treadle/core/internal";
import type { DataSource } from "@treadle/data";
import { type ProcessGroup, processGroup } from "@treadle/distributed";
import { type EngineInfo, setSeed, type tf, withPrecision } from "@treadle/engine";
import { getSeed, selectRandomStream } from "@treadle/engine/internal";
import { type Model, mapTensors, namedWeights, setTraining } from "@treadle/nn";
import { rememberModes } from "@treadle/nn/internal";
import { loadWeights } from "../checkpoint/load-weights.js";
import { openRunFolder } from "../checkpoint/run-folder.js";
import { defaultHooks } from "../hooks/default-hooks.js";
import { watchLeaks } from "../hooks/leak-watch.js";
import type { Metric, MetricConfig } from "../metrics/metric.js";
import { MODELS } from "../models.js";
import type { Gradients } from "../optim/gradients.js";
import { LossScaler } from "../optim/loss-scaler.js";
import type { Optimizer } from "../optim/optimizer.js";
import { buildScheduler, type Scheduler } from "../optim/scheduler.js";
import { buildOptimizers, createOptimization, lossNames, scheduleFor, startEngine } from "./build-parts.js";
import { buildMetrics, runEvaluation } from "./evaluation.js";
import { EvaluationQueue } from "./evaluation-queue.js";
import { type LiveBatch, liveBatches } from "./live-batch.js";
import type { ComputedLoss, LossContext, StepOutput } from "./loss-result.js";
import { ModelState } from "./model-state.js";
import { checkSameClasses, closeLoader, openLoader } from "./open-loader.js";
import { type LossPlace, ONLY, type Optimization } from "./optimization.js";
import {
  type BatchSource,
  describeOptions,
  type OptimizerSource,
  type ResolvedOptions,
  required,
  resolveOptions,
  type SchedulerSource,
  type TrainerOptions,
} from "./options.js";
import { broadcastWeights, explainEmptyShare } from "./rank-sync.js";
import { recordStep } from "./record-step.js";
import { rehearse } from "./rehearse.js";
import { Run } from "./run.js";
import { compareRuns, describeRun, identify, type RunIdentity } from "./run-identity.js";
import { WriterSet } from "./writer-set.js";

type Awaitable<T> = T | Promise<T>;

/** Keeps the random draws of one kind of work apart from the others'. */
const STREAM = { build: 0, hooks: 1, train: 2, evaluate: 3 };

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
 * Trains a model. Subclass it and give `computeLoss`; the trainer loads the batches, applies the updates, keeps the
 * ranks together, and disposes every tensor that `computeLoss` makes.
 */
export abstract class Trainer<Batch = Record<string, tf.Tensor>> extends TrainerBase<Batch> {
  declare output: StepOutput;
  readonly options: ResolvedOptions<Batch>;
  readonly runDir: string | undefined;
  /** The processes of this run; one process is a group too. */
  readonly group: ProcessGroup = processGroup();
  /** From `buildModel`. Like the other built parts, it is there from `beforeTrain` or `beforeEval` on. */
  model!: Model;
  /** By name; a single optimizer is named "default". */
  optimizers: Readonly<Record<string, Optimizer>> = {};
  schedulers: Readonly<Record<string, Scheduler | undefined>> = {};
  scaler!: LossScaler;
  /** The `Evaluator` hook's newest scores. */
  scores: { step: number; values: Record<string, number> } | undefined;
  /** @internal The `trainer` entry of `config.json`. A class shows by its name in brackets, which no config accepts. */
  entry: unknown = this.constructor;

  readonly #evaluations = new EvaluationQueue();
  #seed = 0;
  #weights: ModelState | undefined;
  #metrics: readonly Metric[] = [];
  #optimization: Optimization | undefined;
  #run: Run | undefined;
  #trainLoader: BatchSource | undefined;
  #valLoader: BatchSource | undefined;
  #live: LiveBatch | undefined;
  #usedLr: number | undefined;
  /** The last step's `output` that the storage has had. */
  #recorded: StepOutput | undefined;
  #hasTrained = false;

  constructor(options: TrainerOptions<Batch>) {
    const resolved = resolveOptions(options);
    super(resolved as ConstructorParameters<typeof TrainerBase>[0], resolved.optimizer === undefined);
    this.options = resolved;
    this.runDir = resolved.runDir;
    this.rank = this.group.rank;
    this.worldSize = this.group.worldSize;
    this.logger = createLogger({ level: resolved.logLevel, rank: this.rank });
    this.output = { loss: 0, metrics: {}, outputs: {}, skipped: false, gradientNorm: 0 };
    this.#recorded = this.output;
    // So that the seed also governs what a subclass makes in its fields.
    if (resolved.seed !== undefined) setSeed(resolved.seed);
  }

  /** The loss of one batch, or of one micro-batch. It must be synchronous. Every tensor made here is disposed for you. */
  protected abstract computeLoss(batch: Batch, context: LossContext): ComputedLoss;

  /** Default: the `model` option, or else a field `model` of the subclass. */
  protected buildModel(): Awaitable<Model> {
    return MODELS.build(required(this.options.model ?? this.model, "model", "buildModel"), undefined, "model");
  }

  /** Default: from the `optimizer` option. An override may give configs or optimizers, and may read `this.model`. */
  protected buildOptimizer(): Awaitable<OptimizerSource> {
    const built = buildOptimizers(required(this.options.optimizer, "optimizer", "buildOptimizer"), this.model);
    return built[ONLY] ?? built;
  }

  /** Called for each optimizer. Default: from the `scheduler` option. */
  protected buildScheduler(_optimizer?: Optimizer, name = ONLY): Awaitable<SchedulerSource | undefined> {
    return scheduleFor(this.options.scheduler, name, Object.keys(this.optimizers));
  }

  /** Default: from the `lossScale` option. */
  protected buildScaler(): Awaitable<LossScaler> {
    const { lossScale = this.options.precision === "float16" } = this.options;
    if (lossScale instanceof LossScaler) return lossScale;
    return new LossScaler(typeof lossScale === "boolean" ? { enabled: lossScale } : lossScale);
  }

  /** Called on rank 0 alone. Default: the `writers` option, or JSON lines and TensorBoard in the run folder. */
  protected buildWriters(): Awaitable<readonly (Writer | WriterConfig)[]> {
    return this.options.writers ?? (this.runDir === undefined ? [] : [{ type: "JsonLines" }, { type: "TensorBoard" }]);
  }

  /** Default: a loader of `data.train`. An override may give a loader, or a dataset to be loaded as `data` says. */
  protected buildTrainLoader(): Awaitable<BatchSource | DataSource> {
    return openLoader(this, required(this.options.data?.train, "data.train", "buildTrainLoader"), "train");
  }

  /** Default: a loader of `data.val`, if there is one. */
  protected buildValLoader(): Awaitable<BatchSource | DataSource | undefined> {
    const val = this.options.data?.val;
    return val && openLoader(this, val, "val");
  }

  /** The only optimizer, or the first. */
  get optimizer(): Optimizer {
    return Object.values(this.optimizers)[0];
  }

  /** The rate of the first group, as used by this step. */
  get lr(): number {
    return this.#usedLr ?? this.optimizer?.groups[0].lr ?? 0;
  }

  /** The seed in force, once the run has started. */
  get seed(): number {
    return this.#seed;
  }

  /** In `afterStep`: this step's gradients by path, unscaled and not clipped. They are disposed with the step. */
  gradients(): Gradients {
    return (this.#live && this.#optimization?.gradients(this.#live)) ?? {};
  }

  override async train(): Promise<void> {
    try {
      await super.train();
    } catch (error) {
      if (this.worldSize > 1) {
        // The other ranks wait for this one in a collective, and would until their time-out.
        const isFault = error instanceof Error && !(error instanceof ConfigError);
        this.logger.error(isFault ? String(error.stack) : messageOf(error));
        this.group.abort(1);
      }
      throw error;
    }
    const run = this.#run;
    this.#run = undefined;
    run?.exitIfSignalled();
  }

  protected batches(epoch: number): AsyncIterable<Batch> {
    return this.#load(epoch, 0);
  }

  protected override batchesAfter(epoch: number, count: number): AsyncIterable<Batch> {
    // The loader skips without reading, but it cannot know what a subclass's own `batches` makes of its batches.
    return this.batches === Trainer.prototype.batches ? this.#load(epoch, count) : super.batchesAfter(epoch, count);
  }

  async *#load(epoch: number, start: number): AsyncIterable<Batch> {
    let isEmpty = start === 0;
    for await (const live of liveBatches(this.#trainLoader as BatchSource, { epoch, start, spans: this.spans })) {
      this.#live = live;
      this.#usedLr = undefined;
      isEmpty = false;
      try {
        yield live.batch as Batch;
      } finally {
        this.#live = undefined;
        this.#optimization?.release();
        live.adopt(this.batch);
      }
    }
    if (isEmpty) throw new ConfigError(`data.train: epoch ${epoch} gave no batches. It must give some in every epoch.`);
  }

  /** One update of each optimizer on `this.batch`. It leaves its numbers in `this.output`. */
  protected runStep(): void | Promise<void> {
    if (!this.#live || !this.#optimization)
      throw new Error("runStep() needs the trainer's own batches(). Override buildTrainLoader() to bring yours.");
    this.#usedLr = this.optimizer.groups[0].lr;
    this.output = this.#optimization.run({
      step: this.step + 1,
      live: this.#live,
      batch: this.batch,
      logger: this.logger,
      computeLoss: (batch, where) => this.#trainingLoss(this.step, batch, where),
    });
  }

  #trainingLoss(step: number, batch: unknown, { optimizer, turn, piece }: LossPlace): ComputedLoss {
    selectRandomStream(this.#seed, STREAM.train, step, this.rank, piece, turn);
    return this.computeLoss(batch as Batch, { training: true, optimizer });
  }

  /** Builds the model and loads `resume` or `weights`, for use without training. `train` and `evaluate` do it themselves. */
  async prepare(): Promise<void> {
    if (this.#weights) return;
    const folder = await openRunFolder({ ...this.options, group: this.group, logger: this.logger, readOnly: true });
    try {
      await this.#assemble(folder.resumed?.state, { trains: false });
      const { state } = folder.resumed ?? {};
      // Hooks that only training has are not here to take their state.
      const present = ([name]: [string, unknown]): boolean => this.hooks.some((hook) => hook.name === name);
      if (state)
        await this.restore({
          ...state,
          hooks: Object.fromEntries(Object.entries(state.hooks as State).filter(present)),
        });
      setTraining(this.model, false);
    } finally {
      folder.resumed?.dispose();
      await folder.close();
    }
  }

  /**
   * Weighted means of the loss and its metrics over the validation data, and the scores of the `metrics` option.
   * Every rank must call it.
   */
  evaluate(options: EvaluateOptions<Batch> = {}): Promise<Record<string, number>> {
    return this.#evaluations.add(() => this.#evaluate(options));
  }

  async #evaluate({ data, metrics, weights }: EvaluateOptions<Batch>): Promise<Record<string, number>> {
    await this.prepare();
    const modelState = this.#weights as ModelState;
    const own = data === undefined ? this.#valLoader : undefined;
    const loader =
      own ??
      (await openLoader(this, required(data ?? (await this.buildValLoader()), "data.val", "buildValLoader"), "val"));
    const { batch, output } = this;
    const swaps = modelState.swaps;
    const restoreModes = rememberModes(this.model);
    try {
      return await this.spans.run("evaluate", async () => {
        setTraining(this.model, false);
        await this.callHooks("beforeEval");
        if (weights) modelState.swapIn(weights);
        const scores = await runEvaluation({
          loader,
          metrics: metrics ? buildMetrics(metrics) : this.#metrics,
          optimizers: lossNames(this.optimizers),
          microBatchSize: this.options.data?.microBatchSize,
          group: this.group,
          spans: this.spans,
          computeLoss: (piece, { optimizer, ...where }) => {
            selectRandomStream(this.#seed, STREAM.evaluate, where.batch, this.rank, where.piece);
            return withPrecision(this.options.precision, () =>
              this.computeLoss(piece as Batch, { training: false, optimizer }),
            );
          },
          afterBatch: (seen, result) => {
            Object.assign(this, { batch: seen, output: result });
            return this.callHooks("afterEvalStep");
          },
        });
        await this.callHooks("afterEval", scores);
        return scores;
      });
    } finally {
      Object.assign(this, { batch, output });
      this.spans.run("lend", () => modelState.unwind(swaps));
      restoreModes();
      if (!own && loader !== data) await closeLoader(this, loader);
    }
  }

  /**
   * Puts tensors in place of the model's, by path, until the function that comes back is called or the current
   * evaluation ends. A checkpoint saved meanwhile holds the displaced weights.
   */
  swapWeights(weights: Readonly<Record<string, tf.Tensor>>): () => void {
    const modelState = this.#weights as ModelState;
    const swaps = modelState.swaps;
    this.spans.run("lend", () => modelState.swapIn(weights));
    return () => this.spans.run("lend", () => modelState.unwind(swaps));
  }

  /** Hands the storage's waiting records to the writers; with `sample`, this step's loss, metrics and rate too. */
  async flushWriters(options?: { sample?: boolean }): Promise<void> {
    const records = this.storage.drain(options);
    await this.#run?.writers?.write(records);
  }

  override onAnyRank(flag: boolean): boolean {
    if (this.worldSize === 1) return flag;
    const votes = Int32Array.of(Number(flag));
    this.group.allReduce(votes, "max");
    return votes[0] === 1;
  }

  override async snapshot(): Promise<State> {
    return {
      model: this.#weights?.stateDict(),
      ...this.#optimization?.stateDict(),
      ...(await super.snapshot()),
      scores: structuredClone(this.scores),
      run: identify(this, this.#trainLoader?.size),
    };
  }

  override async restore(state: State): Promise<void> {
    this.#weights?.loadStateDict(state.model as Record<string, tf.Tensor>);
    this.#optimization?.loadStateDict(state);
    this.scores = structuredClone(state.scores) as this["scores"];
    await super.restore(state);
  }

  /** @internal */
  protected override async holdState(): Promise<State> {
    // Putting the state back drops the records that wait.
    await this.flushWriters();
    return mapTensors(await super.holdState(), (tensor) => (this.#run as Run).hold(tensor));
  }

  protected override callHooks(phase: Phase, ...details: unknown[]): Promise<void> {
    // Hooks draw the same numbers whether or not the run was resumed just before.
    selectRandomStream(this.#seed, STREAM.hooks, this.step, this.rank, PHASES.indexOf(phase));
    if (phase === "beforeStep") this.#run?.releaseState();
    if (phase === "afterStep" && this.output !== this.#recorded) {
      this.#recorded = this.output;
      recordStep(this, this.#live?.loaded.globalSize ?? 1);
    }
    const call = (): Promise<void> => super.callHooks(phase, ...details);
    if (this.#live?.loaded.size === 0 && /^(before|after)Step$/.test(phase)) return call().catch(explainEmptyShare);
    return phase.includes("Eval") ? this.#evaluations.inHooks(call) : call();
  }

  protected override async setUp(): Promise<void> {
    const { options } = this;
    // A second call goes on from memory, in a folder that holds this trainer's own checkpoints.
    const resume = this.#hasTrained ? this.runDir !== undefined && "auto" : options.resume;
    const run = await Run.open({ ...options, resume }, this.group, this.logger);
    this.#run = run;
    this.logger = run.logger;
    const resumed = this.#hasTrained ? undefined : run.resumed;
    const engine = await this.#assemble(resumed?.state, { trains: true });

    this.#trainLoader = await openLoader(this, await this.buildTrainLoader(), "train");
    const val = await this.buildValLoader();
    this.#valLoader = val && (await openLoader(this, val, "val"));
    checkSameClasses(this.#trainLoader, this.#valLoader);
    this.stepsPerEpoch = this.#trainLoader.length;
    this.#optimization ??= await this.#buildOptimization();
    this.setDefaultHooks(defaultHooks({ ...options, evaluates: val !== undefined }, this.hooks));

    if (resumed) {
      compareRuns(resumed.state.run as RunIdentity, identify(this, this.#trainLoader?.size), this.logger);
      await this.restore(resumed.state);
      this.logger.info(`Resumed from ${resumed.path} at step ${this.step}.`);
    }
    run.begin({ trainer: this.entry, ...describeOptions(options), seed: this.#seed });
    const context = { runDir: this.runDir, step: this.step, logger: this.logger };
    if (this.rank === 0) run.writers = await WriterSet.open(await this.buildWriters(), context);
    // A hook may replace what the one before it put into the batch.
    run.onClose(this.spans.observe({ leave: (name) => name.endsWith(".beforeStep") && this.#live?.adopt(this.batch) }));
    if (options.handleSignals) run.watchSignals(this.stop);
    if (!this.hooks.some(({ name }) => name === "LeakWatch")) run.onClose(watchLeaks(this));
    this.logger.info(describeRun(this, engine));
    setTraining(this.model, true);
    this.#hasTrained = true;
  }

  protected override async tearDown(): Promise<void> {
    const loaders = [this.#trainLoader, this.#valLoader];
    this.#trainLoader = undefined;
    this.#valLoader = undefined;
    try {
      await this.flushWriters();
      for (const loader of loaders) await closeLoader(this, loader);
      if (this.#weights) setTraining(this.model, false);
    } finally {
      await this.#run?.close();
    }
  }

  /** Starts the engine, settles the seed, and builds what both training and evaluation need. */
  async #assemble(saved: State | undefined, { trains }: { trains: boolean }): Promise<EngineInfo> {
    const hasOptimizer =
      this.options.optimizer !== undefined || this.buildOptimizer !== Trainer.prototype.buildOptimizer;
    if (trains && !hasOptimizer) required(undefined, "optimizer", "buildOptimizer");
    const engine = await startEngine(this.options);
    if (this.#weights && !saved) return engine;
    const seed = this.options.seed ?? (saved?.run as RunIdentity | undefined)?.seed ?? getSeed() ?? randomInt(2 ** 31);
    this.#seed = this.group.broadcastValue(seed);
    if (this.#weights) return engine;

    selectRandomStream(this.#seed, STREAM.build);
    this.model = await this.buildModel();
    const weights = namedWeights(this.model);
    if (hasOptimizer) this.optimizers = buildOptimizers(await this.buildOptimizer(), this.model);
    this.#metrics = buildMetrics(this.options.metrics);
    if (this.options.weights && !saved) await loadWeights(this.model, this.options.weights, { logger: this.logger });
    broadcastWeights(weights, this.group);
    this.#weights = new ModelState(weights);
    return engine;
  }

  async #buildOptimization(): Promise<Optimization> {
    const { optimizers, totalSteps, stepsPerEpoch } = this;
    const schedulers: Record<string, Scheduler | undefined> = {};
    for (const [name, optimizer] of Object.entries(optimizers)) {
      const source = await this.buildScheduler(optimizer, name);
      schedulers[name] = source && buildScheduler(source, optimizer, { totalSteps, stepsPerEpoch });
    }
    this.schedulers = schedulers;
    this.scaler = await this.buildScaler();
    return createOptimization(this, schedulers, this.scaler);
  }

  /** @internal Lends `use` a way to take steps that no hook, log or file hears of, and then undoes them. */
  async rehearse(use: (takeStep: () => Promise<StepOutput>) => Promise<void>): Promise<void> {
    if (this.#trainLoader) throw new Error("This cannot run during train(). Call it before.");
    await this.#assemble(undefined, { trains: true });
    const loader = await openLoader(this, await this.buildTrainLoader(), "train");
    try {
      const optimization = createOptimization(this, {}, await this.buildScaler());
      const computeLoss = (step: number, batch: unknown, where: LossPlace): ComputedLoss =>
        this.#trainingLoss(step, batch, where);
      await rehearse({ trainer: this, loader, optimization, weights: this.#weights as ModelState, computeLoss }, use);
    } finally {
      await closeLoader(this, loader);
    }
  }
}
