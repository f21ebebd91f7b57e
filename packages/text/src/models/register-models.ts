import { MODELS } from "treadle";
import { ABINet } from "./abinet.js";
import { LanguageModel } from "./language-model.js";
import { modelOptions, type TextModelOptions } from "./model-options.js";
import { VisionModel } from "./vision-model.js";

/** Any of the three models. */
export type TextModel = ABINet | VisionModel | LanguageModel;

/** The model classes by their names in `MODELS`. */
export const TEXT_MODELS = { ABINet, ABINetVision: VisionModel, ABINetLanguage: LanguageModel };

export type TextModelType = keyof typeof TEXT_MODELS;

/** The name in `MODELS` of a model's class, if it is one of the three. */
export function typeOfModel(model: unknown): TextModelType | undefined {
  return (Object.keys(TEXT_MODELS) as TextModelType[]).find((type) => model instanceof TEXT_MODELS[type]);
}

declare module "treadle" {
  interface ModelTypes {
    ABINet: TextModelOptions;
    ABINetVision: TextModelOptions;
    ABINetLanguage: TextModelOptions;
  }
}

for (const [type, Model] of Object.entries(TEXT_MODELS)) {
  MODELS.register(type, modelOptions, (options) => new Model(options));
}
