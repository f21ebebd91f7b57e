import type { CommandModule } from "yargs";
import { type ConfigArguments, last, withConfig } from "../config-arguments.js";

export const configCommand: CommandModule<object, ConfigArguments & { format: string }> = {
  command: "config <config>",
  describe: "Print a config with its bases, templates and overrides resolved",
  builder: (yargs) =>
    withConfig(yargs).option("format", { choices: ["json", "yaml"], default: "json", coerce: last<string> }),
  async handler({ config, set, format }) {
    const { loadConfig } = await import("treadle");
    const json = JSON.stringify(await loadConfig(config, { set }), null, 2);
    console.log(format === "json" ? json : (await import("yaml")).stringify(JSON.parse(json)).trimEnd());
  },
};
