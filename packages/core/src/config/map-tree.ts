import { ConfigError, isPlainObject } from "../errors.js";
import { LIMITS } from "./limits.js";

export type Config = Record<string, unknown>;
export type Path = readonly (string | number)[];

/** A plain record of settings. One with methods (a hook or a dataset written as a literal) is a ready item instead. */
export function isSettings(value: unknown): value is Config {
  if (!isPlainObject(value)) return false;
  const isItem = typeof value.name === "string" || typeof value.get === "function";
  return !(isItem && value.type === undefined && Object.values(value).some((inner) => typeof inner === "function"));
}

export function showPath(path: Path): string {
  const text = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`)).join("");
  return text.replace(/^\./, "") || "the top level";
}

/** The value under `key`, never an inherited one. */
export function childOf(parent: unknown, key: string | number): unknown {
  const isContainer = Array.isArray(parent) ? /^\d+$/.test(String(key)) : isPlainObject(parent);
  return isContainer && Object.hasOwn(parent as Config, key) ? (parent as Config)[key] : undefined;
}

/** Copies the lists and settings of a tree within the limits, passing everything else through `leaf`. */
export function mapTree(root: unknown, leaf: (value: unknown, path: Path) => unknown = (value) => value): unknown {
  const path: (string | number)[] = [];
  let budget: number = LIMITS.values;

  function child(key: string | number, value: unknown): unknown {
    path.push(key);
    if (key === "__proto__") throw new ConfigError(`${showPath(path)}: "__proto__" cannot be a key.`);
    if (path.length > LIMITS.depth) {
      throw new ConfigError(
        `${showPath(path.slice(0, 4))}: it nests deeper than ${LIMITS.depth} levels, or contains itself.`,
      );
    }
    const mapped = visit(value);
    path.pop();
    return mapped;
  }

  function visit(value: unknown): unknown {
    budget -= typeof value === "string" ? 1 + (value.length >> 4) : 1;
    if (budget < 0) {
      throw new ConfigError(`it expands to more than ${LIMITS.values} values. Keep data in files of its own.`);
    }
    if (Array.isArray(value)) return isSamples(value) ? leaf(value, path) : value.map((each, at) => child(at, each));
    if (!isSettings(value)) return leaf(value, path);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, child(key, each)]));
  }

  return visit(root);
}

const samples = new WeakSet<object>();
export const isSamples = (list: object): boolean => samples.has(list);

/** Marks the datasets that a config in code gives as arrays, so that they are neither copied nor searched. */
export function markSamples(config: Config): void {
  if (!isPlainObject(config.data)) return;
  for (const each of Object.values(config.data)) if (Array.isArray(each)) samples.add(each);
}
