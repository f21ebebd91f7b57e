import { ConfigError, type Logger, type State } from "@treadle/core";
import { tf } from "@treadle/engine";
import { flush } from "@treadle/engine/internal";
import type { NamedWeight } from "@treadle/nn";
import {
  type ClipOptions,
  clipFactor,
  type Gradients,
  gradientNorm,
  mapGradients,
  normOrder,
} from "../optim/gradients.js";
import type { LossScaler, LossScalerState } from "../optim/loss-scaler.js";
import { applyLimited, type Optimizer, type OptimizerState } from "../optim/optimizer.js";
import type { Scheduler, SchedulerState } from "../optim/scheduler.js";
import { type GradientJob, localGradients } from "./batch-gradients.js";
import type { LiveBatch } from "./live-batch.js";
import type { ComputedLoss, Outputs, StepOutput } from "./loss-result.js";
import { averageBuffers, sumGradients } from "./rank-sync.js";
import { foldMeans, means, mergeTallies, type Tally } from "./tally.js";

/** The name under which a trainer's only optimizer is kept. */
export const ONLY = "default";

export interface OptimizationParts
  extends ClipOptions,
    Pick<GradientJob, "precision" | "group" | "syncBatchNorm" | "spans"> {
  optimizers: Record<string, Optimizer>;
  schedulers: Record<string, Scheduler | undefined>;
  scaler: LossScaler;
  buffers: readonly NamedWeight[];
  microBatchSize: number | undefined;
  scheduleBy: "updates" | "steps";
  maxNonFiniteSteps: number;
}

/** Which loss of a step is asked for. */
export interface LossPlace {
  optimizer: string | undefined;
  turn: number;
  piece: number;
}

/** One step's batch, and the way to its loss. */
export interface StepRequest {
  /** Counted from 1. */
  step: number;
  live: LiveBatch;
  batch: unknown;
  logger: Logger;
  computeLoss(batch: unknown, where: LossPlace): ComputedLoss;
}

interface Turn {
  tally: Tally;
  norm: number;
  outcome: "applied" | "weightless" | "nonFinite";
}

/** The update of a step: scaled gradients, their sum over pieces and ranks, the check, clipping, the optimizer. */
export class Optimization {
  /** Non-finite steps in a row on which the loss scale could not be lowered. */
  #stuckSteps = 0;
  #latest: { gradients: Gradients; factor: number }[] = [];

  constructor(readonly parts: OptimizationParts) {}

  run(request: StepRequest): StepOutput {
    const outputs: Outputs[] = [];
    const values: Record<string, number> = {};
    this.release();
    // What hooks or a restore left pending must not join this step's function, or a resumed run would round otherwise.
    flush();
    const turns = Object.keys(this.parts.optimizers).map((name, index) => {
      const turn = this.#takeTurn(name, index, request, outputs);
      foldMeans(values, means(turn.tally, 0), name === ONLY ? undefined : name);
      return turn;
    });
    flush();
    this.#judge(turns, request, values.loss);
    // Optimizers may take turns by giving the weight 0, and an average of the weights must still follow them.
    const outcomes = turns.map(({ outcome }) => outcome);
    const skipped = outcomes.includes("nonFinite") || !outcomes.includes("applied");
    return request.live.output(values, outputs, skipped, turns[turns.length - 1].norm);
  }

  #takeTurn(name: string, turn: number, request: StepRequest, outputs: Outputs[]): Turn {
    const { optimizers, schedulers, scaler, buffers, group, spans, scheduleBy } = this.parts;
    const optimizer = optimizers[name];
    const before = buffers.map(({ variable }) => tf.clone(variable));
    let isApplied = false;
    try {
      const local = localGradients({
        precision: this.parts.precision,
        syncBatchNorm: this.parts.syncBatchNorm,
        group,
        spans,
        parameters: optimizer.parameters,
        pieces: this.#pieces(request),
        globalSize: request.live.loaded.globalSize,
        lossScale: scaler.scale,
        computeLoss: (batch, piece) =>
          request.computeLoss(batch, { optimizer: name === ONLY ? undefined : name, turn, piece }),
        takeOutputs(more, piece): void {
          outputs[piece] = { ...outputs[piece], ...request.live.own(more) };
        },
      });
      let { gradients, factor, tally } = local;
      if (group.worldSize > 1) {
        const changed = buffers.filter(({ variable }, index) => variable.dataId !== before[index].dataId);
        const reports = group.allGather({
          tally,
          paths: [...Object.keys(gradients), ...changed.map(({ path }) => path)],
        });
        const paths = new Set(reports.flatMap((report) => report.paths));
        const reported = ({ path }: NamedWeight): boolean => paths.has(path);
        tally = mergeTallies(reports.map((report) => report.tally));
        const total = weightOf(tally) || 1;
        spans.run("reduce", () => {
          gradients = sumGradients(gradients, factor / total, optimizer.parameters.filter(reported), group);
          averageBuffers(buffers.filter(reported), weightOf(local.tally) / total, group);
        });
        factor = total;
      }

      const unscale = factor / (weightOf(tally) || 1) / scaler.scale;
      this.#latest.push({ gradients, factor: unscale });
      const norm = this.#norm(gradients, local.squares) * unscale;
      const outcome = weightOf(tally) === 0 ? "weightless" : Number.isFinite(norm) ? "applied" : "nonFinite";
      if (outcome === "applied") {
        const scale = unscale * clipFactor(norm, this.parts);
        spans.run("update", () => applyLimited(optimizer, gradients, scale, this.parts.clipGradValue));
        isApplied = true;
      }
      if (outcome === "applied" || scheduleBy === "steps") schedulers[name]?.step();
      return { tally, norm, outcome };
    } finally {
      if (!isApplied) for (const [index, { variable }] of buffers.entries()) variable.assign(before[index]);
      tf.dispose(before);
    }
  }

  #pieces({ live, batch }: StepRequest): GradientJob["pieces"] {
    const { microBatchSize, syncBatchNorm, group } = this.parts;
    const pieces = live.pieces(batch, microBatchSize);
    if (!syncBatchNorm) return pieces;
    // Every rank must take part in every exchange of statistics.
    const most = Int32Array.of(pieces.length);
    group.allReduce(most, "max");
    while (pieces.length < most[0]) pieces.push(live.standIn());
    return pieces;
  }

  #norm(gradients: Gradients, squares: number | undefined): number {
    const order = normOrder(this.parts);
    return order === 2 && squares !== undefined && squares < Infinity
      ? Math.sqrt(squares)
      : gradientNorm(gradients, order);
  }

  /** Adjusts the loss scale, and ends a run that no scale can save. */
  #judge(turns: readonly Turn[], { step, logger }: StepRequest, loss: number): void {
    const { scaler, maxNonFiniteSteps } = this.parts;
    if (turns.every(({ outcome }) => outcome === "weightless")) return;
    const finite = turns.every(({ outcome }) => outcome !== "nonFinite");
    const scale = scaler.scale;
    scaler.update(finite);
    const stuck = !finite && scaler.scale === scale;
    this.#stuckSteps = stuck ? this.#stuckSteps + 1 : 0;
    if (this.#stuckSteps >= maxNonFiniteSteps) {
      throw new Error(
        `Step ${step}: the gradients have been non-finite (NaN or infinite) for ${this.#stuckSteps} steps in a row, ` +
          `with no loss scale left to lower; the loss is ${loss}. The weights are those of the last good step. ` +
          "Lower the learning rate, check the data for NaN, or raise maxNonFiniteSteps.",
      );
    }
    if (this.#stuckSteps === 1)
      logger.warn(`Step ${step} is skipped: its gradients are non-finite; the loss is ${loss}.`);
    else if (!finite && !stuck) logger.debug(`Step ${step} is skipped, and the loss scale drops to ${scaler.scale}.`);
  }

  /** Copies of the last step's gradients, unscaled and not clipped, which go when that step's batch does. */
  gradients(live: LiveBatch): Gradients {
    const copies = this.#latest.map(({ gradients, factor }) =>
      live.lend(() => mapGradients(gradients, (gradient) => tf.mul(gradient, factor))),
    );
    return Object.assign({}, ...copies);
  }

  /** Lets the last step's gradients go. */
  release(): void {
    for (const { gradients } of this.#latest) tf.dispose(gradients);
    this.#latest = [];
  }

  stateDict(): State {
    const { optimizers, schedulers, scaler } = this.parts;
    const names = Object.keys(optimizers);
    return {
      optimizers: Object.fromEntries(names.map((name) => [name, optimizers[name].stateDict()])),
      schedulers: Object.fromEntries(names.map((name) => [name, schedulers[name]?.stateDict()])),
      scaler: { ...scaler.stateDict(), stuckSteps: this.#stuckSteps },
    };
  }

  loadStateDict(state: State): void {
    const { optimizers, schedulers, scaler } = this.parts;
    const saved = state as unknown as SavedOptimization;
    const [then, now] = [saved.optimizers, optimizers].map((record) => Object.keys(record).sort().join(", "));
    if (then !== now)
      throw new ConfigError(
        `optimizer: the checkpoint has the optimizers ${then}, but this run has ${now}. Name them as before.`,
      );
    for (const [name, optimizer] of Object.entries(optimizers)) {
      optimizer.loadStateDict(saved.optimizers[name]);
      // A schedule that is new to the run starts where the updates have got to.
      const updates = Object.values(saved.optimizers[name].parameters).reduce(
        (most, { step }) => Math.max(most, step),
        0,
      );
      schedulers[name]?.loadStateDict(saved.schedulers[name] ?? { position: updates, schedule: undefined });
    }
    scaler.loadStateDict(saved.scaler);
    this.#stuckSteps = saved.scaler.stuckSteps;
  }
}

interface SavedOptimization {
  optimizers: Record<string, OptimizerState>;
  schedulers: Record<string, SchedulerState | undefined>;
  scaler: LossScalerState & { stuckSteps: number };
}

function weightOf(tally: Tally): number {
  return tally.loss?.[1] ?? 0;
}
