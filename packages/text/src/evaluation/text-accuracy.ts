import { ConfigError, METRICS, type Metric, type Outputs, parseOptions, type tf, z } from "treadle";
import { type Charset, CharsetMapper, charsetSchema } from "../charset/charset-mapper.js";
import { BRANCHES, type BranchName } from "../models/branch.js";
import { editDistance } from "./edit-distance.js";
import { argMax, branchLogits, comparedTexts, rowsOf, targetLabels } from "./greedy-decode.js";

/** Options of {@link TextAccuracy}. */
export interface TextAccuracyOptions {
  /** Default 36; in a `TextTrainer`'s config, the model's. */
  charset?: Charset;
  /** Default false; in a `TextTrainer`'s config, the model's. */
  caseSensitive?: boolean;
  /** The branch to score. Default "alignment". */
  modelEval?: BranchName;
  /** Leads the names of the scores: "vision" gives `visionCwr`. */
  prefix?: string;
}

/** Options of {@link TopKTextAccuracy}. */
export interface TopKTextAccuracyOptions extends TextAccuracyOptions {
  /** Default 5. */
  k?: number;
}

/** What the text metrics count. */
export interface TextCounts {
  words: number;
  rightWords: number;
  characters: number;
  rightCharacters: number;
  edits: number;
  normalizedEdits: number;
}

const accuracyOptions = z.strictObject({
  charset: charsetSchema.default(36),
  caseSensitive: z.boolean().default(false),
  modelEval: z.enum(BRANCHES).default("alignment"),
  prefix: z.string().default(""),
});
const topKOptions = accuracyOptions.extend({ k: z.int().positive().default(5) });

const NOTHING = { words: 0, rightWords: 0, characters: 0, rightCharacters: 0, edits: 0, normalizedEdits: 0 };

/** The counting that both text metrics share. */
export abstract class TextMetric implements Metric<unknown, TextCounts> {
  #counts: TextCounts = { ...NOTHING };
  readonly #prefix: string;

  constructor(prefix: string) {
    this.#prefix = prefix;
  }

  abstract update(batch: unknown, outputs: Outputs): void;

  reset(): void {
    this.#counts = { ...NOTHING };
  }

  stateDict(): TextCounts {
    return { ...this.#counts };
  }

  merge(counts: Partial<TextCounts>): void {
    for (const key of Object.keys(NOTHING) as (keyof TextCounts)[]) this.#counts[key] += counts[key] ?? 0;
  }

  compute(): Record<string, number> {
    const { words, rightWords, characters, rightCharacters, edits, normalizedEdits } = this.#counts;
    const scores = {
      ccr: rightCharacters / (characters || 1),
      cwr: rightWords / (words || 1),
      ted: edits,
      ned: normalizedEdits,
      "ted/w": edits / (words || 1),
    };
    const named = (name: string): string =>
      this.#prefix ? this.#prefix + name[0].toUpperCase() + name.slice(1) : name;
    return Object.fromEntries(Object.entries(scores).map(([name, value]) => [named(name), value]));
  }
}

/**
 * Scores greedy readings: `ccr` (characters right, by position), `cwr` (words right), `ted` (total edit distance), `ned`
 * (the sum of each distance over its word's length) and `ted/w` (edits for each word).
 */
export class TextAccuracy extends TextMetric {
  readonly caseSensitive: boolean;
  readonly #modelEval: BranchName;
  readonly #mapper: CharsetMapper;

  constructor(options: TextAccuracyOptions = {}) {
    const { charset, caseSensitive, modelEval, prefix } = parseOptions(accuracyOptions, options, "TextAccuracy");
    super(prefix);
    this.caseSensitive = caseSensitive;
    this.#modelEval = modelEval;
    this.#mapper = new CharsetMapper({ charset });
  }

  update(batch: unknown, outputs: Outputs): void {
    const logits = branchLogits(outputs, this.#modelEval);
    for (const pair of comparedTexts(batch, logits, { mapper: this.#mapper, caseSensitive: true })) this.add(...pair);
  }

  /** Counts one word. */
  add(truth: string, prediction: string): void {
    const [wanted, got] = [truth, prediction].map((text) => (this.caseSensitive ? text : text.toLowerCase()));
    const [characters, predicted] = [[...wanted], [...got]];
    const edits = editDistance(wanted, got);
    this.merge({
      words: 1,
      rightWords: Number(edits === 0),
      characters: characters.length,
      rightCharacters: characters.filter((character, at) => character === predicted[at]).length,
      edits,
      normalizedEdits: edits / Math.max(characters.length, 1),
    });
  }
}

/**
 * For a language model: a position, the end token's included, is right when its label is among the `k` best. A word
 * is right when all its positions are, and the predicted length too. The edit distances are 0.
 */
export class TopKTextAccuracy extends TextMetric {
  readonly #k: number;
  readonly #modelEval: BranchName;

  constructor(options: TopKTextAccuracyOptions = {}) {
    const { k, modelEval, prefix } = parseOptions(topKOptions, options, "TopKTextAccuracy");
    super(prefix);
    this.#k = k;
    this.#modelEval = modelEval;
  }

  update(batch: unknown, outputs: Outputs): void {
    const targets = targetLabels(batch);
    const lengths = (batch as { targetLength?: tf.Tensor }).targetLength?.dataSync();
    const samples = rowsOf(branchLogits(outputs, this.#modelEval));
    if (samples.length !== targets.length)
      throw new ConfigError(`Expected logits for ${targets.length} samples; got ${samples.length}.`);
    for (const [sample, rows] of samples.entries()) {
      const length = lengths?.[sample] ?? lengthOf(targets[sample]);
      const right = targets[sample]
        .slice(0, length)
        .filter((label, at) => isAmongBest(rows[at], label, this.#k)).length;
      const isRight = right === length && lengthOf(rows.map(argMax)) === length;
      this.merge({ words: 1, rightWords: Number(isRight), characters: length, rightCharacters: right });
    }
  }
}

const lengthOf = (labels: readonly number[]): number => labels.indexOf(0) + 1 || labels.length;

function isAmongBest(row: Float32Array, label: number, k: number): boolean {
  let ahead = 0;
  for (let other = 0; other < row.length; other++) {
    if (row[other] > row[label] || (row[other] === row[label] && other < label)) ahead++;
  }
  return ahead < k && !Number.isNaN(row[label]);
}

declare module "treadle" {
  interface MetricTypes {
    TextAccuracy: TextAccuracyOptions;
    TopKTextAccuracy: TopKTextAccuracyOptions;
  }
}

METRICS.register("TextAccuracy", accuracyOptions, (options) => new TextAccuracy(options));
METRICS.register("TopKTextAccuracy", topKOptions, (options) => new TopKTextAccuracy(options));
