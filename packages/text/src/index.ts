import "./data/register-datasets.js";
import "./evaluation/dump-prediction.js";

export {
  type Charset,
  CharsetMapper,
  type CharsetMapperOptions,
  type PaddingOptions,
} from "./charset/charset-mapper.js";
export type { TextFormat } from "./charset/text-format.js";
export { type Font, installedFonts } from "./data/glyph-atlas.js";
export type { LabelledWord } from "./data/label-file.js";
export { type LabelOptions, readLabels } from "./data/read-labels.js";
export { type RenderedWordsOptions, renderedWords } from "./data/rendered-words.js";
export type { TextDataOptions, TextSample, WordSample } from "./data/samples.js";
export { type TextPair, type TextPairsOptions, textPairs } from "./data/text-pairs.js";
export { type WordImagesOptions, wordImages } from "./data/word-images.js";
export type { DumpPredictionOptions } from "./evaluation/dump-prediction.js";
export { type DecodedText, greedyDecode } from "./evaluation/greedy-decode.js";
export {
  TextAccuracy,
  type TextAccuracyOptions,
  type TextCounts,
  TopKTextAccuracy,
  type TopKTextAccuracyOptions,
} from "./evaluation/text-accuracy.js";
export {
  type ImageSource,
  loadTextReader,
  type Reading,
  recognizeText,
  type TextReader,
  type TextReaderOptions,
} from "./evaluation/text-reader.js";
export { ABINet } from "./models/abinet.js";
export type { BranchName, BranchResult } from "./models/branch.js";
export { LanguageModel } from "./models/language-model.js";
export type { ResNetStage, TextModelOptions, TextModelSettings } from "./models/model-options.js";
export type { TextModel } from "./models/register-models.js";
export { VisionModel } from "./models/vision-model.js";
export { type IterationOptions, iterationHooks } from "./training/iteration-hooks.js";
export { type LossBranch, type MultiLoss, multiLosses, type TextTargets } from "./training/multi-losses.js";
export { type TextBatch, TextTrainer, type TextTrainerOptions } from "./training/text-trainer.js";
