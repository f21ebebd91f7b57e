import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ConfigError, HOOKS, type Hook, type Trainer, type tf, z } from "treadle";
import { type Image, safeFileName, writeImage } from "treadle/media";
import { type Charset, CharsetMapper, charsetSchema } from "../charset/charset-mapper.js";
import type { TextFormat } from "../charset/text-format.js";
import { denormalizeImage } from "../data/samples.js";
import { BRANCHES, type BranchName } from "../models/branch.js";
import { attentionMaps, attentionSheet } from "./attention-sheet.js";
import { branchLogits, comparedTexts, rowsOf, softmax } from "./greedy-decode.js";

/** Options of the `DumpPrediction` hook. */
export interface DumpPredictionOptions {
  /** Names the folder; a list is joined by "-". Default: the names of the test data's folders, or "test". */
  dataset?: string | readonly string[];
  /** The branch whose text is written. Default: the model's last. */
  modelEval?: BranchName;
  /** Default: the model's. */
  charset?: Charset;
  /** Default: that of the trainer's `TextAccuracy`, so that the list of errors agrees with `cwr`. */
  caseSensitive?: boolean;
  /** Save the inputs in place of attention sheets. Default false. */
  imageOnly?: boolean;
  /** Log the five best labels at each position of each mistake. Default false. */
  debug?: boolean;
  /** Only this many of the first samples get an image. Default: all. */
  maxImages?: number;
  /** Enlarges the tiles of a sheet. Default 1. */
  scale?: number;
  /** Default "DumpPrediction". */
  name?: string;
}

/** What a `TextTrainer` tells the hook through `trainer.shared.text`. */
export interface TestContext extends Pick<TextFormat, "charset" | "caseSensitive"> {
  dataset?: string;
  modelEval?: BranchName;
}

const dumpOptions = z.object({
  dataset: z.union([z.string().min(1), z.array(z.string().min(1)).min(1)]).optional(),
  modelEval: z.enum(BRANCHES).optional(),
  charset: charsetSchema.optional(),
  caseSensitive: z.boolean().optional(),
  imageOnly: z.boolean().default(false),
  debug: z.boolean().default(false),
  maxImages: z.int().min(0).optional(),
  scale: z.int().min(1).max(16).default(1),
  name: z.string().default("DumpPrediction"),
});

type Options = z.output<typeof dumpOptions>;

interface Row {
  rank: number;
  truth: string;
  prediction: string;
  /** The image's name until the sample's number is known. */
  draft?: string;
  details?: string;
}

/** One test's files. A sample's number depends on the other ranks' shares, so names are settled at the end. */
class Dump {
  readonly #batches: Row[][] = [];
  readonly #folder: string;
  readonly #modelEval: BranchName;
  readonly #comparison: { mapper: CharsetMapper; caseSensitive: boolean };
  #count = 0;

  constructor(
    readonly trainer: Trainer<unknown>,
    readonly options: Options,
  ) {
    const context = (trainer.shared.text ?? {}) as TestContext;
    const dataset = [options.dataset ?? context.dataset ?? "test"].flat().join("-");
    this.#modelEval = options.modelEval ?? context.modelEval ?? "alignment";
    this.#folder = join(runDirOf(trainer), `${safeFileName(dataset)}-${this.#modelEval}`);
    this.#comparison = {
      mapper: new CharsetMapper({ charset: options.charset ?? context.charset }),
      caseSensitive: options.caseSensitive ?? context.caseSensitive ?? false,
    };
  }

  async open(): Promise<void> {
    if (this.trainer.rank === 0) await rm(this.#folder, { recursive: true, force: true });
    this.trainer.group.barrier();
    await mkdir(join(this.#folder, "attn"), { recursive: true });
  }

  async addBatch(): Promise<void> {
    const { batch, output, rank } = this.trainer;
    const { maxImages = Infinity, debug } = this.options;
    const logits = branchLogits(output.outputs, this.#modelEval);
    const images = (batch as { image?: tf.Tensor }).image;
    const rows: Row[] = comparedTexts(batch, logits, this.#comparison).map(([truth, prediction]) => ({
      rank,
      truth,
      prediction,
    }));
    const scores = debug ? rowsOf(logits) : undefined;
    const draw = images && this.#count < maxImages ? this.#drawer(images, output.outputs.attention) : undefined;
    for (const [sample, row] of rows.entries()) {
      if (scores && row.truth !== row.prediction) row.details = describeMistake(row, scores[sample]);
      if (!draw || this.#count >= maxImages) continue;
      row.draft = join(this.#folder, "attn", `draft-${rank}-${this.#count++}.jpg`);
      await writeImage(row.draft, draw(sample, [...row.prediction].length));
    }
    this.#batches.push(rows);
  }

  #drawer(images: tf.Tensor, attention: tf.Tensor | undefined): (sample: number, characters: number) => Image {
    const pixels = images.dataSync() as Float32Array;
    const shape = images.shape.slice(1) as Image["shape"];
    const size = images.size / images.shape[0];
    const weights = this.options.imageOnly ? undefined : (attention?.dataSync() as Float32Array | undefined);
    return (sample, characters) => {
      const image = denormalizeImage({ data: pixels.subarray(sample * size, (sample + 1) * size), shape });
      if (!attention || !weights) return image;
      return attentionSheet(image, attentionMaps(weights, attention.shape, sample), { ...this.options, characters });
    };
  }

  async close(): Promise<void> {
    const { group, rank, logger } = this.trainer;
    const ranks = group.allGather(this.#batches);
    // Rank 0 has a share of every batch, and a rank that lacks one has none of the later ones either.
    const rows = ranks[0].flatMap((_, batch) => ranks.flatMap((batches) => batches[batch] ?? []));
    for (const [number, row] of rows.entries()) {
      if (row.details && rank === 0) logger.info(`Sample ${number}: ${row.details}`);
      if (!row.draft || row.rank !== rank) continue;
      const [truth, prediction] = [row.truth, row.prediction].map((text) => text && safeFileName(text));
      if (number >= (this.options.maxImages ?? Infinity)) await rm(row.draft);
      else await rename(row.draft, join(this.#folder, "attn", `${number}_${truth}_${prediction}.jpg`));
    }
    if (rank !== 0) return;
    const mistakes = rows.filter(({ truth, prediction }) => truth !== prediction);
    const list = (listed: Row[]): string => listed.map(({ truth, prediction }) => `${truth}\t${prediction}\n`).join("");
    await writeFile(join(this.#folder, `${this.#modelEval}.txt`), list(rows));
    await writeFile(join(this.#folder, `${this.#modelEval}-false.txt`), list(mistakes));
    logger.info(`Wrote ${rows.length} predictions, ${mistakes.length} of them wrong, to ${this.#folder}.`);
  }
}

function runDirOf({ runDir }: Trainer<unknown>): string {
  if (runDir !== undefined) return runDir;
  throw new ConfigError("DumpPrediction writes into the run folder, and there is none. Give the trainer a runDir.");
}

function describeMistake({ truth, prediction }: Row, rows: Float32Array[]): string {
  const shown = Math.max([...truth].length, [...prediction].length) + 1;
  const lines = rows.slice(0, shown).map((row, position) => {
    const best = [...softmax(row).entries()].sort(([, one], [, other]) => other - one).slice(0, 5);
    return `\n  ${position}: ${best.map(([label, probability]) => `label ${label} ${probability.toFixed(3)}`).join(", ")}`;
  });
  const shape = `[${rows.length}, ${rows[0].length}]`;
  return `${JSON.stringify(truth)} was read as ${JSON.stringify(prediction)}; logits ${shape}${lines.join("")}`;
}

/** Writes predictions, mistakes and attention sheets for each evaluation that is not part of training. */
function dumpPrediction(options: Options): Hook {
  let isTraining = false;
  let dump: Dump | undefined;
  const endTraining = (): void => {
    isTraining = false;
  };
  return {
    name: options.name,
    before: ["FinalTest"],
    beforeTrain(trainer): void {
      runDirOf(trainer);
      isTraining = true;
    },
    afterTrain: endTraining,
    onError: endTraining,
    beforeEval(trainer): Promise<void> | undefined {
      dump = isTraining ? undefined : new Dump(trainer, options);
      return dump?.open();
    },
    afterEvalStep: () => dump?.addBatch(),
    async afterEval(): Promise<void> {
      await dump?.close();
      dump = undefined;
    },
  };
}

declare module "treadle" {
  interface HookTypes {
    DumpPrediction: DumpPredictionOptions;
  }
}

HOOKS.register("DumpPrediction", dumpOptions, dumpPrediction);
