import type { CommandModule } from "yargs";
import { last } from "../config-arguments.js";
import { type RunArguments, readRun, relaunch, resumeValue, withRun, withTrainer } from "../open-run.js";

export const trainCommand: CommandModule<object, RunArguments & { resume?: string }> = {
  command: "train <config>",
  describe: "Train the run that a config describes",
  builder: (yargs) =>
    withRun(yargs)
      .option("resume", {
        type: "string",
        coerce: (value) => String(last(value)),
        describe: "Go on from the newest checkpoint. Or name: auto (start afresh if none), best, a step, a path",
      })
      .example("$0 train run.yaml --set optimizer.lr=3e-4 epochs=5", "")
      .example("$0 train runs/demo --resume", ""),
  async handler(given) {
    const { resume } = given;
    if (given.procs !== undefined && (given.procs !== 1 || given.hosts)) {
      process.exitCode = await relaunch("train", given, { resume: resume === "" ? true : resume });
      return;
    }
    const config = await readRun(given);
    if (resume !== undefined) config.resume = resumeValue(resume);
    await withTrainer(config, (trainer) => trainer.train());
  },
};
