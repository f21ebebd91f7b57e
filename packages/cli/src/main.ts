#!/usr/bin/env node
import { createRequire } from "node:module";
import yargs from "yargs";
import { hideBin } from "yargs/helpers";
import { reportFailure, UsageError } from "./report-failure.js";

const { version } = createRequire(import.meta.url)("treadle/package.json") as { version: string };

try {
  await yargs(hideBin(process.argv))
    .scriptName("treadle")
    .usage("$0 <command> [options]")
    .demandCommand(1, "Name a command.")
    .recommendCommands()
    .strict()
    .locale("en")
    .version(version)
    .alias("help", "h")
    .wrap(Math.min(110, process.stdout.columns || 110))
    .fail((message, error) => {
      throw message ? new UsageError(message) : error;
    })
    .parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
