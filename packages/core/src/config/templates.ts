import { basename, dirname, extname } from "node:path";
import { ConfigError, describeValue, didYouMean } from "../errors.js";
import { LIMITS } from "./limits.js";
import { type Config, childOf, mapTree, type Path, showPath } from "./map-tree.js";

export const TEMPLATE = /\{\{ *(file(?:Dirname|BasenameNoExtension|Basename|Extname)|_base_\.[^\s{}"']+) *\}\}/g;

/**
 * Fills the templates in every string of `config`, which came from `file`. A string that is one reference to a value of
 * `base` becomes that value, of whatever type. Other text in braces is left as it is.
 */
export function fillTemplates(config: Config, file: string, base: Config): Config {
  const ofFile: Record<string, string> = {
    fileDirname: dirname(file),
    fileBasename: basename(file),
    fileBasenameNoExtension: basename(file, extname(file)),
    fileExtname: extname(file),
  };
  let inserted = 0;
  const filled = mapTree(config, (value, path) => {
    if (typeof value !== "string" || !value.includes("{{")) return value;
    const [first] = value.matchAll(TEMPLATE);
    if (first?.[0] === value) return ofFile[first[1]] ?? lookUp(base, first[1], path);
    return value.replace(TEMPLATE, (template, name: string) => {
      const part = ofFile[name] ?? lookUp(base, name, path);
      if (typeof part === "function" || (typeof part === "object" && part !== null)) {
        throw new ConfigError(`${showPath(path)}: ${template} is ${describeValue(part)}, which cannot stand in text.`);
      }
      inserted += String(part).length;
      if (inserted > LIMITS.fileBytes) {
        throw new ConfigError(`its templates expand to more than ${LIMITS.fileBytes / 2 ** 20} MiB of text.`);
      }
      return String(part);
    });
  });
  // The second copy parts the values that references share, and counts them against the limits.
  return mapTree(filled) as Config;
}

function lookUp(base: Config, reference: string, path: Path): unknown {
  let value: unknown = base;
  for (const key of reference
    .replace(/\[(\d+)\]/g, ".$1")
    .split(".")
    .slice(1)) {
    const next = childOf(value, key);
    if (next === undefined) {
      const hint = didYouMean(key, Object.keys(typeof value === "object" ? (value ?? {}) : {}));
      throw new ConfigError(`${showPath(path)}: {{${reference}}} finds no "${key}" in the base configs.${hint}`);
    }
    value = next;
  }
  return value;
}
