import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { ConfigError } from "@treadle/core";
import { describeValue, isPlainObject } from "@treadle/core/internal";
import type { CollateSource, DataSource } from "../dataset.js";
import { modulePath } from "../open-dataset.js";
import { DATA_REGISTRIES, originOf } from "../registries.js";
import { isNamedSource } from "../schemas.js";
import type { Plan } from "./read-share.js";
import type { WorkerSpec } from "./worker-protocol.js";

const WAY_OUT =
  'Export it from a file of its own and give { module: "./my-data.mjs", export, options }, or register it there ' +
  "and give { type, ...options }; or set workers to 0.";

/** Describes a loader's data to its workers, or says why they could not make it. */
export function workerSpec(
  plan: Plan,
  given: { dataset: DataSource; collate?: CollateSource; imports: readonly string[] },
): WorkerSpec {
  if (!isNamedSource(given.dataset)) {
    throw new ConfigError(
      `${plan.name}: workers need a dataset that they can load by name; got ${describeValue(given.dataset)}, ` +
        `which exists only in this thread. ${WAY_OUT}`,
    );
  }
  const entries: WorkerSpec["entries"] = [];
  const refuseScript = (file: string | undefined, what: string): void => {
    if (file === undefined || !isRunningScript(file)) return;
    throw new ConfigError(
      `${plan.name}: ${what} comes from the running script, which each worker would run again. ${WAY_OUT}`,
    );
  };
  const noteEntry = (name: string): void => {
    for (const [registry, each] of DATA_REGISTRIES.entries()) {
      const origin = originOf(each.get(name));
      if (!origin) continue;
      // In a program bundled into one file, the stock entries too come from the running script.
      if (origin.file !== originOf(DATA_REGISTRIES[0].get("Repeat"))?.file) {
        refuseScript(origin.file, `the ${each.kind} "${name}"`);
      }
      entries.push({ ...origin, registry, name });
    }
  };
  const portable = (value: unknown, path: string, depth: number): unknown => {
    if (value instanceof URL) return value.href;
    if (typeof value !== "function" && (typeof value !== "object" || value === null)) return value;
    if (ArrayBuffer.isView(value) || CLONED.some((type) => value instanceof type)) return value;
    if (depth > 64) throw new ConfigError(`${path.slice(0, 200)}: nested more than 64 deep.`);
    if (Array.isArray(value)) return value.map((each, at) => portable(each, `${path}[${at}]`, depth + 1));
    if (!isPlainObject(value)) {
      throw new ConfigError(`${path}: ${describeValue(value)} cannot be sent to a worker. ${WAY_OUT}`);
    }
    if (typeof value.type === "string") noteEntry(value.type);
    else if (typeof value.module === "string" || value.module instanceof URL) {
      refuseScript(modulePath(value.module), "the dataset");
    }
    const fields = Object.entries(value).map(([key, each]) => [key, portable(each, `${path}.${key}`, depth + 1)]);
    return Object.fromEntries(fields);
  };
  const collates = typeof given.collate !== "function";
  const collate = typeof given.collate === "string" ? { type: given.collate } : given.collate;
  return {
    isLoaderWorker: true,
    plan,
    dataset: portable(given.dataset, plan.name, 0) as DataSource,
    collate: collates ? (portable(collate, "collate", 0) as CollateSource) : undefined,
    collates,
    imports: given.imports,
    entries,
  };
}

const CLONED = [ArrayBuffer, SharedArrayBuffer, Map, Set, Date, RegExp];

function isRunningScript(file: string): boolean {
  try {
    // Resolved as Node does, since `node train` runs train.js.
    return realpathSync(file) === createRequire(import.meta.url).resolve(resolve(process.argv[1]));
  } catch {
    return false;
  }
}
