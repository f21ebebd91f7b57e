import { isPlainObject } from "../errors.js";
import { type Config, childOf, mapTree, markSamples } from "./map-tree.js";
import { importUserModule } from "./read-config-file.js";

/**
 * A saved config names what JSON cannot hold in brackets, as in "[Sequential]". This takes each such value again from
 * the config in code, among `imports`, that has an instance at the same path. Other text in brackets stays.
 */
export async function restoreInstances(config: Config, imports: Iterable<string>): Promise<Config> {
  const isPlaceholder = (value: unknown): boolean => typeof value === "string" && /^\[.+\]$/.test(value);
  let found = false;
  mapTree(config, (value) => {
    found ||= isPlaceholder(value);
  });
  if (!found) return config;

  // A file comes after its bases in the list, and wins over them.
  const sources: Config[] = [];
  for (const file of imports) {
    const exports = await importUserModule(file);
    const exported = exports.default ?? exports;
    if (isPlainObject(exported)) sources.unshift(exported);
  }
  for (const source of sources) markSamples(source);
  return mapTree(config, (value, path) => {
    if (!isPlaceholder(value)) return value;
    const originals = sources.map((source) => path.reduce<unknown>(childOf, source));
    return originals.find((original) => Object(original) === original) ?? value;
  }) as Config;
}
