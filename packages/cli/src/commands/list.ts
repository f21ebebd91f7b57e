import type { CommandModule } from "yargs";
import { type CatalogEntry, readCatalog } from "../catalog.js";
import { describeOptions, type OptionInfo } from "../describe-options.js";
import { UsageError } from "../report-failure.js";

interface ListArguments {
  registry?: string;
  name?: string;
  config?: string;
  json: boolean;
}

export const listCommand: CommandModule<object, ListArguments> = {
  command: "list [registry] [name]",
  describe: "Show what a config can name, and the options of each",
  builder: (yargs) =>
    yargs
      .positional("registry", { type: "string", describe: "Such as hooks or optimizers; or the name of an entry" })
      .positional("name", { type: "string", describe: "One entry of it" })
      .option("config", {
        type: "string",
        requiresArg: true,
        describe: "Also show what this config's imports register",
      })
      .option("json", { type: "boolean", default: false, describe: "Print JSON" })
      .example("$0 list optimizers AdamW", ""),
  async handler({ registry, name, config, json }) {
    if (config !== undefined) await (await import("treadle")).loadConfig(config);
    const chosen = choose(await readCatalog(), registry, name);
    const entries = await Promise.all(
      chosen.map(async ({ registry, name, from, schema }) => ({
        registry,
        name,
        from,
        options: await describeOptions(schema),
      })),
    );
    if (json) return console.log(JSON.stringify(entries, null, 2));
    for (const [index, entry] of entries.entries()) {
      if (entry.registry !== entries[index - 1]?.registry) console.log(`${index > 0 ? "\n" : ""}${entry.registry}`);
      const title = `  ${entry.name}${entry.from ? ` (imports: ${entry.from})` : ""}`;
      if (registry !== undefined) console.log([title, ...entry.options.map(optionLine)].join("\n"));
      else console.log([title, entry.options.map((option) => option.name).join(", ")].filter(Boolean).join(": "));
    }
  },
};

function choose(all: CatalogEntry[], registry: string | undefined, name: string | undefined): CatalogEntry[] {
  if (registry === undefined) return all;
  const same = (known: string, typed: string): boolean => known.toLowerCase() === typed.toLowerCase();
  const inRegistry = all.filter((entry) => same(entry.registry, registry) || same(entry.kind, registry));
  if (inRegistry.length === 0) {
    const named = all.filter((entry) => same(entry.name, registry));
    if (named.length > 0 && name === undefined) return named;
    const known = [...new Set(all.map((entry) => entry.registry))].join(", ");
    throw new UsageError(`Nothing is registered under "${registry}". Use one of ${known}.`);
  }
  const named = inRegistry.filter((entry) => name === undefined || same(entry.name, name));
  if (named.length > 0) return named;
  const known = inRegistry.map((entry) => entry.name).join(", ");
  throw new UsageError(`No ${inRegistry[0].kind} is named "${name}". Use one of ${known}.`);
}

function optionLine({ name, type, required, default: fallback, description }: OptionInfo): string {
  const note = required ? " (required)" : fallback === undefined ? "" : ` = ${JSON.stringify(fallback)}`;
  return `    ${name}: ${type}${note}${description ? `  # ${description}` : ""}`;
}
