import { DataLoader, type DataLoaderOptions, type DataSource } from "@treadle/data";
import { checkSameNames, isNamedSource } from "@treadle/data/internal";
import { type BatchSource, isBatchSource, required } from "./options.js";
import type { Trainer } from "./trainer.js";

/** Loaders that hand their batches straight to a trainer, with none of the user's code between. */
const direct = new WeakSet<BatchSource>();

export const isDirect = (loader: BatchSource): boolean =>
  direct.has(loader) && loader.batches === DataLoader.prototype.batches;

async function create(options: DataLoaderOptions): Promise<BatchSource> {
  const loader = await DataLoader.create(options);
  direct.add(loader);
  return loader;
}

/** A loader of `source` as the trainer's `data` option describes it. A ready loader is given back as it is. */
export async function openLoader(
  { options, seed, rank, worldSize }: Trainer<unknown>,
  source: BatchSource | DataSource,
  use: "train" | "val",
): Promise<BatchSource> {
  if (isBatchSource(source)) return source;
  const { train, val, valBatchSize, valCollate, ...data } = required(options.data, "data", "buildTrainLoader");
  const common = { ...data, dataset: source, seed, rank, worldSize, imports: options.imports, name: `data.${use}` };
  if (use === "train") return create({ ...common, standIn: options.syncBatchNorm && worldSize > 1 });
  const workers = isNamedSource(source) ? data.workers : 0;
  return create({
    ...common,
    batchSize: valBatchSize ?? data.batchSize,
    collate: valCollate ?? data.collate,
    shuffle: false,
    dropLast: false,
    workers,
  });
}

/** Closes a loader that was built for the trainer. One that the options hold is the user's, who may use it again. */
export async function closeLoader({ options }: Trainer<unknown>, loader: BatchSource | undefined): Promise<void> {
  if (loader !== options.data?.train && loader !== options.data?.val) await loader?.close?.();
}

/** Refuses validation data that numbers its classes otherwise than the training data does. */
export function checkSameClasses(train: BatchSource, val: BatchSource | undefined): void {
  if (train instanceof DataLoader && val instanceof DataLoader) checkSameNames(train.dataset, val.dataset, "data.val");
}
