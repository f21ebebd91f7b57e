import { readFileSync, statSync } from "node:fs";
import { extname } from "node:path";
import { ConfigError, describeValue, isPlainObject, messageOf } from "../errors.js";
import { decodeText } from "../utilities/decode-text.js";
import { importModule } from "../utilities/import-module.js";
import { LIMITS } from "./limits.js";
import { type Config, mapTree, markSamples } from "./map-tree.js";
import { parseJson, parseYaml } from "./parse-text.js";

/** One file's own settings, before bases and templates. */
export interface ConfigFile {
  config: Config;
  /** Whether a process that has only the resolved config must import this file too. */
  needed: boolean;
}

export async function readConfigFile(file: string): Promise<ConfigFile> {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new ConfigError(stats ? "it is not a file." : "there is no such file.");
  const extension = extname(file).toLowerCase();
  const isCode = /^\.[cm]?[jt]s$/.test(extension);
  if (!isCode && !/^\.(ya?ml|jsonc?)$/.test(extension)) {
    throw new ConfigError("expected a name that ends in .yaml, .yml, .json, .ts, .mts, .js, .mjs or .cjs.");
  }
  if (stats.size > LIMITS.fileBytes) {
    throw new ConfigError(`it is larger than ${LIMITS.fileBytes / 2 ** 20} MiB. Keep data in files of its own.`);
  }
  const text = withoutFence(decodeText(readFileSync(file)));
  const value = await (isCode ? exportedConfig(file) : extension.startsWith(".y") ? parseYaml(text) : parseJson(text));
  if (!isPlainObject(value)) {
    const expected = isCode ? "`export default defineConfig({ ... })`" : "settings, as in `epochs: 3`";
    throw new ConfigError(`expected ${expected}; got ${describeValue(value)}.`);
  }
  if (isCode) markSamples(value);
  let needed = isCode && mayRegister(text);
  const config = mapTree(value, (leaf) => {
    needed ||= typeof leaf === "function" || (typeof leaf === "object" && leaf !== null);
    return leaf;
  }) as Config;
  return { config, needed };
}

/** Imports a user's module. An error in it keeps its stack, as the `cause`, since it is one in their code. */
export async function importUserModule(file: string): Promise<Record<string, unknown>> {
  try {
    return await importModule(file);
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    throw new Error(`Importing ${file} failed: ${messageOf(error)}`, { cause: error });
  }
}

async function exportedConfig(file: string): Promise<unknown> {
  const exports = await importUserModule(file);
  const isModule = exports.__esModule === true || Symbol.toStringTag in exports;
  return isModule ? exports.default : exports;
}

/** Text copied from a page may bring its Markdown fence along. The lines keep their numbers. */
function withoutFence(text: string): string {
  const trimmed = text.trimEnd();
  return text.startsWith("```") && trimmed.endsWith("\n```") ? trimmed.slice(text.indexOf("\n"), -3) : text;
}

/** Code can register things by itself, or through any module but the main entry point and Node's own. */
function mayRegister(code: string): boolean {
  const specifiers = [...code.matchAll(/\b(?:from|import|require)[ (]*["']([^"'\n]+)["']/g)].map(([, name]) => name);
  return /\.register\b/.test(code) || specifiers.some((name) => !/^(treadle(\/core)?$|node:)/.test(name));
}
