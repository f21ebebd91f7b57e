import { ConfigError, z } from "@treadle/core";
import { tf } from "@treadle/engine";
import type { Outputs } from "../trainer/loss-result.js";

/** Where a classification metric finds its inputs. */
export interface PredictionOptions {
  /** The field of `outputs` with the scores, classes last. Default "logits". */
  output?: string;
  /** The field of the batch with the labels, as class numbers or one-hot rows. Default "y". */
  target?: string;
  /** A label that is left out. Default -100. */
  ignoreIndex?: number;
}

export const predictionOptions = z.strictObject({
  output: z.string().default("logits"),
  target: z.string().default("y"),
  ignoreIndex: z.int().default(-100),
});

/** Calls `visit` with the class scores and the label of each row that counts. */
export function forEachPrediction(
  { batch, outputs }: { batch: unknown; outputs: Outputs },
  { output, target, ignoreIndex }: Required<PredictionOptions>,
  visit: (scores: ArrayLike<number>, label: number) => void,
): void {
  const logits = field(outputs, output, "computeLoss's outputs", "output");
  const targets = field(batch, target, "the batch", "target");
  const classes = logits.shape.at(-1) ?? 0;
  const rows = logits.size / classes;
  const oneHot = targets.size === logits.size;
  if (classes < 2 || (!oneHot && targets.size !== rows)) {
    throw new ConfigError(
      `metrics: expected "${output}" as [..., classes] with two or more classes and "${target}" with a label for each ` +
        `row; got [${logits.shape}] and [${targets.shape}].`,
    );
  }
  const [scores, labels] = [logits.dataSync(), targets.dataSync()];
  for (let row = 0; row < rows; row++) {
    const label = oneHot ? argMax(labels.subarray(row * classes, (row + 1) * classes)) : labels[row];
    if (label === ignoreIndex) continue;
    if (!Number.isInteger(label) || label < 0 || label >= classes) {
      throw new ConfigError(
        `metrics: expected labels from 0 to ${classes - 1} in "${target}"; got ${label}. Set ignoreIndex to leave it out.`,
      );
    }
    visit(scores.subarray(row * classes, (row + 1) * classes), label);
  }
}

/** The first of the largest. */
export function argMax(values: ArrayLike<number>): number {
  let best = 0;
  for (let index = 1; index < values.length; index++) if (values[index] > values[best]) best = index;
  return best;
}

function field(record: unknown, name: string, where: string, option: string): tf.Tensor {
  const value = (record as Record<string, unknown> | undefined)?.[name];
  if (value instanceof tf.Tensor) return value;
  const fields = Object.keys(record ?? {}).join(", ") || "none";
  throw new ConfigError(
    `metrics: ${where} must have a tensor "${name}"; the fields are ${fields}. Add it, or set the metric's \`${option}\`.`,
  );
}
