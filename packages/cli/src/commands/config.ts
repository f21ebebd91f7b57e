import type { CommandModule } from "yargs";
import { type ConfigArguments, last, withConfig } from "../config-arguments.js";
import { readRun, withTrainer } from "../open-run.js";

export const configCommand: CommandModule<object, ConfigArguments & { format: string; check: boolean }> = {
  command: "config <config>",
  describe: "Print a config with its bases, templates and overrides resolved",
  builder: (yargs) =>
    withConfig(yargs)
      .option("format", { choices: ["json", "yaml"], default: "json", coerce: last<string> })
      .option("check", { type: "boolean", default: false, describe: "Also check every type and option in it" }),
  async handler(given) {
    const { loadConfig } = await import("treadle");
    const config = printable(await loadConfig(given.config, { set: given.set }));
    if (given.check) await withTrainer(await readRun(given), () => undefined);
    if (given.format === "yaml") return console.log((await import("yaml")).stringify(config).trimEnd());
    // 1e999 is valid JSON that reads as infinity, where JSON.stringify would write null.
    const mark = (_: string, value: unknown): unknown =>
      value === Infinity || value === -Infinity ? `\0${Math.sign(value)}e999` : value;
    console.log(JSON.stringify(config, mark, 2).replace(/"\\u0000(-?1e999)"/g, "$1"));
  },
};

/** Names in brackets what text cannot hold, as a run's `config.json` does. */
function printable(value: unknown, depth = 0): unknown {
  if (typeof value === "function") return `[${value.name || "function"}]`;
  if (typeof value === "bigint" || Number.isNaN(value)) return String(value);
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof RegExp) return { pattern: value.source, flags: value.flags };
  if (value instanceof URL) return value.href;
  if (Array.isArray(value) && depth <= 64) {
    const isData = value.length > 1000 && typeof value[0] === "object";
    return isData ? `[${value.length} samples]` : value.map((item) => printable(item, depth + 1));
  }
  if (Object.getPrototypeOf(value) !== Object.prototype || depth > 64)
    return `[${value.constructor?.name ?? "object"}]`;
  const entries = Object.entries(value);
  // A hook or a dataset written as a literal may hold anything, itself included.
  const { name, get, type } = value as Record<string, unknown>;
  if (type === undefined && (name ?? get) && entries.some(([, inner]) => typeof inner === "function")) {
    return `[${typeof name === "string" ? name : "Object"}]`;
  }
  return Object.fromEntries(entries.map(([key, inner]) => [key, printable(inner, depth + 1)]));
}
