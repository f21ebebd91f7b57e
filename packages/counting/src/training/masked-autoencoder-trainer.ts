import {
  type BatchSource,
  type ComputedLoss,
  ConfigError,
  type DataSource,
  splitOptions,
  TRAINERS,
  Trainer,
  type tf,
  z,
} from "treadle";
import { MaskedAutoencoder } from "../models/masked-autoencoder.js";
import { type RecipeOptions, recipeOptions, sizedFor, withRecipe } from "./recipe.js";

type Batch = { image: tf.Tensor };

/** Options of {@link MaskedAutoencoderTrainer}. */
export interface MaskedAutoencoderTrainerOptions extends RecipeOptions<Batch> {
  /** The share of patches that is hidden. Default 0.5. */
  maskRatio?: number;
}

const ownOptions = recipeOptions.extend({ maskRatio: z.number().min(0).lt(1).default(0.5) });

/** Pre-trains a `MaskedAutoencoder` on samples with an `image`. Its `outputs` are `prediction` and `mask`. */
export class MaskedAutoencoderTrainer extends Trainer<Batch> {
  declare model: MaskedAutoencoder;
  readonly #maskRatio: number;

  constructor(given: MaskedAutoencoderTrainerOptions) {
    const [own, options] = splitOptions(ownOptions, given);
    const model = options.model ?? { type: "MaskedAutoencoder" };
    super(withRecipe({ ...options, model }, { baseLr: own.baseLr, batchSize: 8 }));
    this.#maskRatio = own.maskRatio;
  }

  protected override async buildModel(): Promise<MaskedAutoencoder> {
    const model = await super.buildModel();
    if (model instanceof MaskedAutoencoder) return model;
    throw new ConfigError(`model: expected a MaskedAutoencoder; got a ${model.constructor.name}.`);
  }

  protected override async buildTrainLoader(): Promise<BatchSource | DataSource> {
    return sizedFor(this.options.data?.train, this.model) ?? super.buildTrainLoader();
  }

  protected override buildValLoader(): BatchSource | DataSource | undefined {
    return sizedFor(this.options.data?.val, this.model);
  }

  protected computeLoss({ image }: Batch): ComputedLoss {
    const { loss, ...outputs } = this.model.forward(image, { maskRatio: this.#maskRatio });
    return { loss, outputs };
  }
}

declare module "treadle" {
  interface TrainerTypes {
    MaskedAutoencoderTrainer: Pick<MaskedAutoencoderTrainerOptions, "maskRatio" | "baseLr">;
  }
}

TRAINERS.register(
  "MaskedAutoencoderTrainer",
  ownOptions,
  (own, options) => new MaskedAutoencoderTrainer({ ...(options as MaskedAutoencoderTrainerOptions), ...own }),
);
