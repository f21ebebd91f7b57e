import { DATASETS } from "treadle/data";
import { type RenderedWordsOptions, renderedWords, renderedWordsOptions } from "./rendered-words.js";
import { type TextPairsOptions, textPairs, textPairsOptions } from "./text-pairs.js";
import { type WordImagesOptions, wordImages, wordImagesOptions } from "./word-images.js";

declare module "treadle" {
  interface DatasetTypes {
    WordImages: WordImagesOptions;
    RenderedWords: RenderedWordsOptions;
    TextPairs: TextPairsOptions;
  }
}

/** The entries of `DATASETS` that take a text format. */
export const TEXT_DATASETS: readonly unknown[] = ["WordImages", "RenderedWords", "TextPairs"];

DATASETS.register("WordImages", wordImagesOptions, wordImages);
DATASETS.register("RenderedWords", renderedWordsOptions, renderedWords);
DATASETS.register("TextPairs", textPairsOptions, textPairs);
