import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigError, parseOptions } from "@treadle/core";
import { describeValue, didYouMean, importModule, messageOf } from "@treadle/core/internal";
import type { DataSource, Dataset, ModuleSource, ReadyData, Sample, StreamDataset } from "./dataset.js";
import { DATASETS } from "./registries.js";
import { EXPECTED_DATA, isNamedSource, isReadyData, moduleSource } from "./schemas.js";
import { toDataset } from "./to-dataset.js";
import { withTransforms } from "./transforms/compose.js";

/** Gives the dataset or stream that `source` is or names. `path` leads its errors. */
export async function openDataset(source: DataSource, path = "dataset"): Promise<Dataset | StreamDataset> {
  if (isReadyData(source)) return toDataset(source, path);
  if (!isNamedSource(source)) throw new ConfigError(`${path}: ${EXPECTED_DATA}; got ${describeValue(source)}.`);
  if ("type" in source) {
    const made = DATASETS.build(source as never, undefined, path);
    return within(`${path} (${source.type})`, async () => toDataset(await made, "what it made"));
  }
  const named = parseOptions(moduleSource, source, path);
  return within(`${path} (${named.module})`, async () => {
    const dataset = toDataset(await fromModule(named), `the export "${named.export ?? "default"}"`);
    return withTransforms(dataset, named.transforms ?? []) as Dataset<Sample> | StreamDataset<Sample>;
  });
}

async function within<T>(where: string, body: () => Promise<T>): Promise<T> {
  try {
    return await body();
  } catch (error) {
    const Kind = error instanceof ConfigError ? ConfigError : Error;
    throw new Kind(`${where}: ${messageOf(error)}`, { cause: error });
  }
}

export function modulePath(module: string | URL): string {
  return String(module).startsWith("file:") ? fileURLToPath(module) : resolve(String(module));
}

async function fromModule({ module, export: name = "default", options }: ModuleSource): Promise<ReadyData> {
  const file = modulePath(module);
  if (!existsSync(file)) {
    throw new ConfigError(
      `there is no file ${file}. A path counts from the working directory; ` +
        `for a file beside your script, give new URL("./name.mjs", import.meta.url).`,
    );
  }
  const exports = await importModule(file);
  const exported = exports[name];
  if (exported === undefined) {
    const names = Object.keys(exports);
    throw new ConfigError(
      `it has no export "${name}".${didYouMean(name, names)} Set \`export\` to one of: ${names.join(", ") || "(none)"}.`,
    );
  }
  if (typeof exported !== "function") return exported as ReadyData;
  const make = exported as (options: unknown, context?: unknown) => ReadyData;
  // A generator runs out, so it is called again for each epoch.
  if (/GeneratorFunction$/.test(make.constructor.name)) {
    return { stream: (context) => make(options ?? {}, context) as Iterable<object> };
  }
  const isClass = /^class\b/.test(Function.prototype.toString.call(make));
  return isClass ? Reflect.construct(make, [options ?? {}]) : make(options ?? {});
}
