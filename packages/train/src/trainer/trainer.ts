import { ConfigError, createLogger, type State, TrainerBase, type Writer, type WriterConfig } from "@treadle/core";
import { messageOf, PHASES, type Phase } from "@treadle/core/internal";
import type { DataSource } from "@treadle/data";
import { type ProcessGroup, processGroup } from "@treadle/distributed";
import { setSeed, type tf } from "@treadle/engine";
import { selectRandomStream } from "@treadle/engine/internal";
import { type Model, mapTensors, setTraining } from "@treadle/nn";
import { defaultHooks } from "../hooks/default-hooks.js";
import { watchLeaks } from "../hooks/leak-watch.js";
import { MODELS } from "../models.js";
import type { Gradients } from "../optim/gradients.js";
import { LossScaler } from "../optim/loss-scaler.js";
import type { Optimizer } from "../optim/optimizer.js";
import type { Scheduler } from "../optim/scheduler.js";
import { Assembly, type Awaitable, STREAM } from "./assembly.js";
import { buildOptimizers, scheduleFor } from "./build-parts.js";
import { type EvaluateOptions, evaluate } from "./evaluate.js";
import { EvaluationQueue } from "./evaluation-queue.js";
import { type LiveBatch, liveBatches } from "./live-batch.js";
import type { ComputedLoss, LossContext, StepOutput } from "./loss-result.js";
import type { ModelState } from "./model-state.js";
import { checkSameClasses, closeLoader, openLoader } from "./open-loader.js";
import { ONLY } from "./optimization.js";
import {
  type BatchSource,
  describeOptions,
  type OptimizerSource,
  type ResolvedOptions,
  required,
  resolveOptions,
  type SchedulerSource,
  splitOff,
  type TrainerOptions,
} from "./options.js";
import { explainEmptyShare } from "./rank-sync.js";
import { recordStep } from "./record-step.js";
import { rehearse } from "./rehearse.js";
import { Run } from "./run.js";
import { compareRuns, describeRun, identify, type RunIdentity } from "./run-identity.js";
import { WriterSet } from "./writer-set.js";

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
  readonly #assembly = new Assembly(
    this,
    () => this.options.optimizer !== undefined || this.buildOptimizer !== Trainer.prototype.buildOptimizer,
  );
  readonly #subclassOptions: object | undefined;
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
    this.#subclassOptions = splitOff(options);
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
    return this.#assembly.seed;
  }

  /** In `afterStep`: this step's gradients by path, unscaled and not clipped. They are disposed with the step. */
  gradients(): Gradients {
    return (this.#live && this.#assembly.optimization?.gradients(this.#live)) ?? {};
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
        this.#assembly.optimization?.release();
        live.adopt(this.batch);
      }
    }
    if (isEmpty) throw new ConfigError(`data.train: epoch ${epoch} gave no batches. It must give some in every epoch.`);
  }

  /** One update of each optimizer on `this.batch`. It leaves its numbers in `this.output`. */
  protected runStep(): void | Promise<void> {
    if (!this.#live || !this.#assembly.optimization)
      throw new Error("runStep() needs the trainer's own batches(). Override buildTrainLoader() to bring yours.");
    this.#usedLr = this.optimizer.groups[0].lr;
    this.output = this.#assembly.optimization.run({
      step: this.step + 1,
      live: this.#live,
      batch: this.batch,
      logger: this.logger,
      computeLoss: (batch, where) => this.#assembly.trainingLoss(this.step, batch, where),
    });
  }

  /** Builds the model and loads `resume` or `weights`, for use without training. `train` and `evaluate` do it themselves. */
  async prepare(): Promise<void> {
    await this.#assembly.prepare();
  }

  /**
   * Weighted means of the loss and its metrics over the validation data, and the scores of the `metrics` option.
   * Every rank must call it.
   */
  evaluate(options: EvaluateOptions<Batch> = {}): Promise<Record<string, number>> {
    return this.#evaluations.add(() => evaluate(this.#assembly, this.#valLoader, options));
  }

  /**
   * Puts tensors in place of the model's, by path, until the function that comes back is called or the current
   * evaluation ends. A checkpoint saved meanwhile holds the displaced weights.
   */
  swapWeights(weights: Readonly<Record<string, tf.Tensor>>): () => void {
    const modelState = this.#assembly.weights as ModelState;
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
      model: this.#assembly.weights?.stateDict(),
      ...this.#assembly.optimization?.stateDict(),
      ...(await super.snapshot()),
      scores: structuredClone(this.scores),
      run: identify(this, this.#trainLoader?.size),
    };
  }

  override async restore(state: State): Promise<void> {
    this.#assembly.weights?.loadStateDict(state.model as Record<string, tf.Tensor>);
    this.#assembly.optimization?.loadStateDict(state);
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
    selectRandomStream(this.#assembly.seed, STREAM.hooks, this.step, this.rank, PHASES.indexOf(phase));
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
    const engine = await this.#assembly.assemble(resumed?.state, { trains: true });

    this.#trainLoader = await openLoader(this, await this.buildTrainLoader(), "train");
    const val = await this.buildValLoader();
    this.#valLoader = val && (await openLoader(this, val, "val"));
    checkSameClasses(this.#trainLoader, this.#valLoader);
    this.stepsPerEpoch = this.#trainLoader.length;
    await this.#assembly.completeForTraining();
    this.setDefaultHooks(defaultHooks({ ...options, evaluates: val !== undefined }, this.hooks));

    if (resumed) {
      compareRuns(resumed.state.run as RunIdentity, identify(this, this.#trainLoader?.size), this.logger);
      await this.restore(resumed.state);
      this.logger.info(`Resumed from ${resumed.path} at step ${this.step}.`);
    }
    // A registry's entry holds its own options; those of a class stand beside it, where its constructor takes them.
    const own = typeof this.entry === "function" ? this.#subclassOptions : undefined;
    run.begin({ trainer: this.entry, ...own, ...describeOptions(options), seed: this.#assembly.seed });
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
      if (this.#assembly.weights) setTraining(this.model, false);
    } finally {
      await this.#run?.close();
    }
  }

  /** @internal Lends `use` a way to take steps that no hook, log or file hears of, and then undoes them. */
  rehearse(use: (takeStep: () => Promise<StepOutput>) => Promise<void>): Promise<void> {
    if (this.#trainLoader) throw new Error("This cannot run during train(). Call it before.");
    return rehearse(this.#assembly, use);
  }
}
