import type { TrainerBase } from "@treadle/core";
import type { ProcessGroup } from "@treadle/distributed";
import { type Precision, tf, withPrecision } from "@treadle/engine";
import { flush, sumOfSquares, withBatchNormReducer } from "@treadle/engine/internal";
import type { NamedWeight } from "@treadle/nn";
import { withPenalties } from "@treadle/nn/internal";
import { accumulate, differentiate, type Gradients, untouchedError } from "../optim/gradients.js";
import { HeldLoss, type Reading } from "./held-loss.js";
import type { Piece } from "./live-batch.js";
import { type ComputedLoss, checkComputedLoss, checkWeight, type Outputs } from "./loss-result.js";
import { addReading, type Tally } from "./tally.js";

/** What it takes to differentiate this rank's share of one batch for one optimizer. */
export interface GradientJob {
  parameters: readonly NamedWeight[];
  pieces: readonly Piece[];
  /** Samples in the global batch. */
  globalSize: number;
  lossScale: number;
  precision: Precision;
  group: ProcessGroup;
  syncBatchNorm: boolean;
  spans: TrainerBase["spans"];
  computeLoss(batch: unknown, piece: number): ComputedLoss;
  takeOutputs(outputs: Outputs, piece: number): void;
}

/** This rank's sum over its pieces of weight times scaled gradient, which is `factor` times `gradients`. */
export interface LocalGradients {
  gradients: Gradients;
  factor: number;
  tally: Tally;
  /** The sum of the squares of `gradients`, when it could be read along with the loss. */
  squares?: number;
}

/** Runs forward and backward on each piece, one after the other, so that memory follows the size of a piece. */
export function localGradients(job: GradientJob): LocalGradients {
  // Pieces are summed relative to the batch's size, which keeps the sum as far from overflow as one piece is.
  const local: LocalGradients = { gradients: {}, factor: job.globalSize, tally: {} };
  try {
    for (const [index, piece] of job.pieces.entries()) {
      const { gradients, reading, squares } = differentiatePiece(job, piece, index);
      if (piece.size > 0) addReading(local.tally, reading);
      // Synchronized batch norm carries other ranks' losses through this piece, whatever its own weight.
      if (job.syncBatchNorm && piece.size > 0) accumulate(local.gradients, gradients);
      else if (reading.weight === 0) tf.dispose(gradients);
      else if (job.pieces.length === 1) Object.assign(local, { gradients, factor: reading.weight, squares });
      else accumulate(local.gradients, gradients, reading.weight / job.globalSize);
      if (job.pieces.length > 1) flush();
    }
    return local;
  } catch (error) {
    tf.dispose(local.gradients);
    throw error;
  }
}

function differentiatePiece(
  job: GradientJob,
  piece: Piece,
  index: number,
): { gradients: Gradients; reading: Reading; squares?: number } {
  let held: HeldLoss | undefined;
  let gradients: Gradients = {};
  const forward = (): { loss: tf.Tensor; factor: number } => {
    const [given, penalties] = job.spans.run("forward", () =>
      withPenalties(job.parameters, () => job.computeLoss(piece.open(), index)),
    );
    checkComputedLoss(given);
    const result = { ...given, loss: penalties.reduce((sum, penalty) => tf.add(sum, penalty), given.loss) };
    if (piece.size === 0) result.weight = 0;
    held = new HeldLoss(result, piece.size);
    // Backward passes that exchange sums need each rank's weight before they start.
    const share = job.syncBatchNorm ? readWeight(result.weight ?? piece.size) / job.globalSize : 1;
    return { loss: result.loss, factor: job.lossScale * share };
  };
  const reducer = { sum: (values: Float64Array) => job.group.allReduce(values), counts: piece.size > 0 };
  const run = (): Gradients => withPrecision(job.precision, () => differentiate(job.parameters, forward));
  try {
    // The forward span nests inside this one.
    return job.spans.run("backward", () => {
      gradients = job.syncBatchNorm ? withBatchNormReducer(reducer, run) : run();
      const tensors = Object.values(gradients);
      const whole = job.pieces.length === 1 && job.group.worldSize === 1 && tensors.length > 0;
      const { extra, ...reading } = (held as HeldLoss).read(whole ? sumOfSquares(tensors) : undefined);
      if (tensors.length === 0 && reading.weight > 0) throw untouchedError("computeLoss");
      if (piece.size > 0) job.takeOutputs((held as HeldLoss).takeOutputs(), index);
      else held?.dispose();
      return { gradients, reading, squares: whole ? extra : undefined };
    });
  } catch (error) {
    held?.dispose();
    tf.dispose(gradients);
    throw error;
  }
}

function readWeight(weight: number | tf.Tensor): number {
  return checkWeight(typeof weight === "number" ? weight : weight.dataSync()[0]);
}
