import { ConfigError, parseOptions, z } from "treadle/core";
import { createRng, type Dataset, randomInteger } from "treadle/data";
import { type Image, readImage, readImageSize } from "treadle/media";
import { canonicalText, openFormat, textProblem } from "../charset/text-format.js";
import { augmentWord, coverColumns } from "./augment.js";
import type { LabelledWord } from "./label-file.js";
import { type LabelOptions, labelOptions, readSplit } from "./read-labels.js";
import {
  dataOptions,
  finishDataset,
  fitImage,
  fraction,
  normalizeImage,
  type TextDataOptions,
  textSample,
  type WordSample,
} from "./samples.js";
import { soundRows } from "./word-list.js";

/** Options of {@link wordImages}. */
export interface WordImagesOptions extends TextDataOptions, LabelOptions {
  /** A folder of images with a TSV or CSV of labels, or that file; or several, which are joined. */
  root: string | readonly string[];
  /** Random warps, noise, blur and colours. Default: when `training`. */
  augment?: boolean;
  /** The share of samples with one character's share of the width covered. Default 0. */
  occlusion?: number;
  /** Resized images are kept in memory up to this many megabytes. Default 512. */
  cacheMegabytes?: number;
}

export const wordImagesOptions = dataOptions.extend({
  ...labelOptions.shape,
  root: z.union([z.string().min(1), z.array(z.string().min(1)).min(1).readonly()]),
  augment: z.boolean().optional(),
  occlusion: fraction.default(0),
  cacheMegabytes: z.number().min(0).default(512),
});

const SMALLEST_SIDE = 7;
const MAX_REPLACEMENTS = 100;

const where = ({ file, line }: LabelledWord): string => `${file}, line ${line}`;

function checkSize({ image }: LabelledWord, { width, height }: { width: number; height: number }): void {
  if (Math.min(width, height) >= SMALLEST_SIDE) return;
  throw new Error(`${image} is ${width} by ${height} pixels, and each side must be at least ${SMALLEST_SIDE}`);
}

/**
 * Images of words with their labels. In training, a row that cannot be used gives way to others, with a warning that
 * names its line; otherwise it is an error.
 */
export async function wordImages(given: WordImagesOptions): Promise<Dataset<WordSample>> {
  const options = parseOptions(wordImagesOptions.strict(), given);
  const { training, augment = training, oneHot, imageSize } = options;
  const format = openFormat(options);
  let rows: LabelledWord[] = [];
  for (const root of [options.root].flat()) {
    const { rows: listed, heldOut } = await readSplit(root, options);
    const read = listed.map((row) => ({ ...row, text: canonicalText(row.text, format) }));
    // An evaluation may be hours away, so its images are looked at now.
    if (!training) await checkHeaders(read);
    const problemOf = (row: LabelledWord): string | undefined => {
      const problem = textProblem(row.text, format) ?? row.problem;
      return problem && `${where(row)}: ${problem}`;
    };
    rows = rows.concat(soundRows(read, { problemOf, strict: !training && !heldOut }));
  }

  const cache = new Map<LabelledWord, Image>();
  const capacity = (options.cacheMegabytes * 2 ** 20) / (12 * imageSize[0] * imageSize[1]);
  const reported = new Set<LabelledWord>();
  async function load(row: LabelledWord): Promise<Image | undefined> {
    try {
      const whole = await readImage(row.image);
      checkSize(row, { height: whole.shape[0], width: whole.shape[1] });
      const image = fitImage(whole, imageSize);
      if (cache.size + 1 <= capacity) cache.set(row, image);
      return image;
    } catch (error) {
      const problem = `${where(row)}: ${(error as Error).message}`;
      if (!training) throw new ConfigError(problem, { cause: error });
      if (!reported.has(row) && reported.size < 10) {
        process.emitWarning(`${problem}\n  Another sample takes its place.`, "TextDataWarning");
      }
      reported.add(row);
      return undefined;
    }
  }

  const dataset: Dataset<WordSample> = {
    length: rows.length,
    async get(index, context): Promise<WordSample> {
      const rng = training ? context.rng : createRng("word images", index);
      for (let tries = 0, row = rows[index]; tries < MAX_REPLACEMENTS; tries++) {
        let image = cache.get(row) ?? (await load(row));
        if (!image) {
          row = rows[randomInteger(rng, 0, rows.length)];
          continue;
        }
        const sample = textSample(row.text, format, oneHot);
        if (rng() < options.occlusion) {
          const share = imageSize[1] / (sample.targetLength - 1);
          const left = share * randomInteger(rng, 0, sample.targetLength - 1);
          image = { data: image.data.slice(), shape: image.shape };
          coverColumns(image, [left, left + share], rng());
        }
        return { image: normalizeImage(augment ? augmentWord(image, rng) : image), ...sample };
      }
      throw new ConfigError(
        `${where(rows[index])}: its image cannot be used, nor can ${MAX_REPLACEMENTS - 1} others picked at random.`,
      );
    },
  };
  return finishDataset(dataset, format, options.transforms);
}

/** Sets `problem` on the rows whose image is no image, or too small. */
async function checkHeaders(rows: LabelledWord[]): Promise<void> {
  const check = async (row: LabelledWord): Promise<void> => {
    try {
      if (!row.problem) checkSize(row, await readImageSize(row.image));
    } catch (error) {
      row.problem = (error as Error).message;
    }
  };
  for (let start = 0; start < rows.length; start += 64) await Promise.all(rows.slice(start, start + 64).map(check));
}
