import { ConfigError, type Outputs, tf } from "treadle";
import type { CharsetMapper } from "../charset/charset-mapper.js";
import { BRANCHES, type BranchName } from "../models/branch.js";

/** The most likely character at each position. */
export interface DecodedText {
  /** The characters before the first null. */
  text: string;
  /** The top probability at every position, also past the end. */
  scores: number[];
  /** The characters and the end token, at most the number of positions. */
  length: number;
  /** The product of the scores within that length. */
  confidence: number;
}

/** Decodes logits, `[batch, positions, classes]`. It waits for the engine. */
export function greedyDecode(logits: tf.Tensor, mapper: CharsetMapper): DecodedText[] {
  checkClasses(logits, mapper);
  return rowsOf(logits).map((rows) => {
    const labels = rows.map(argMax);
    const scores = rows.map((row, position) => softmax(row)[labels[position]]);
    const end = labels.includes(0) ? labels.indexOf(0) : labels.length;
    const length = Math.min(end + 1, labels.length);
    const confidence = scores.slice(0, length).reduce((product, score) => product * score, 1);
    return { text: mapper.getText(labels.slice(0, end), { padding: false }), scores, length, confidence };
  });
}

function checkClasses({ shape }: tf.Tensor, { numClasses }: CharsetMapper): void {
  if (shape.length === 3 && shape[2] === numClasses) return;
  throw new ConfigError(
    `Expected logits of shape [batch, positions, ${numClasses}]; got [${shape.join(", ")}]. Give the model's charset.`,
  );
}

/** The values of a `[batch, positions, classes]` tensor, by sample and position. */
export function rowsOf(tensor: tf.Tensor): Float32Array[][] {
  const [batch, positions, classes] = tensor.shape as number[];
  const values = tensor.dataSync() as Float32Array;
  return Array.from({ length: batch }, (_, sample) =>
    Array.from({ length: positions }, (__, position) => {
      const start = (sample * positions + position) * classes;
      return values.subarray(start, start + classes);
    }),
  );
}

/** Ties go to the lower label. */
export function argMax(row: Float32Array): number {
  let best = 0;
  for (let label = 1; label < row.length; label++) if (row[label] > row[best]) best = label;
  return best;
}

export function softmax(row: Float32Array): Float64Array {
  const top = row[argMax(row)];
  const powers = Float64Array.from(row).map((logit) => Math.exp(logit - top));
  const total = powers.reduce((sum, power) => sum + power);
  return powers.map((power) => power / total);
}

/** The labels of a batch's `target`, which may be one-hot. */
export function targetLabels(batch: unknown): number[][] {
  const { target } = batch as { target?: unknown };
  if (!(target instanceof tf.Tensor) || (target.rank !== 2 && target.rank !== 3)) {
    throw new ConfigError("Expected the batch to have `target`: labels [batch, positions], or their one-hot rows.");
  }
  return target.rank === 3 ? rowsOf(target).map((rows) => rows.map(argMax)) : (target.arraySync() as number[][]);
}

/** The true and the predicted text of each sample, lower-cased unless `caseSensitive`. */
export function comparedTexts(
  batch: unknown,
  logits: tf.Tensor,
  { mapper, caseSensitive }: { mapper: CharsetMapper; caseSensitive: boolean },
): [truth: string, prediction: string][] {
  const cased = (text: string): string => (caseSensitive ? text : text.toLowerCase());
  const decoded = greedyDecode(logits, mapper);
  return targetLabels(batch).map((labels, at) => [
    cased(mapper.getText(labels, { trim: true })),
    cased(decoded[at].text),
  ]);
}

/** One branch's logits among a trainer's outputs. A model with a single result gives that, whatever its name. */
export function branchLogits(outputs: Outputs, modelEval: BranchName): tf.Tensor {
  const present = BRANCHES.filter((name) => outputs[`${name}Logits`]);
  const only =
    present.length === 1 ? outputs[`${present[0]}Logits`] : present.length === 0 ? outputs.logits : undefined;
  const logits = only ?? outputs[`${modelEval}Logits`];
  if (logits) return logits;
  throw new ConfigError(
    `modelEval: the model has no ${modelEval} result. ` +
      (present.length > 0 ? `Use ${present.join(" or ")}.` : `Return its logits as outputs.${modelEval}Logits.`),
  );
}
