import { setTimeout as sleep } from "node:timers/promises";
import type { CommandModule } from "yargs";
import { last } from "../config-arguments.js";
import { UsageError } from "../report-failure.js";

interface ReportArguments {
  runs: string[];
  out: string;
  csv?: string;
  title?: string;
  watch: boolean;
}

const WATCH_SECONDS = 5;
const text = { type: "string", requiresArg: true, coerce: last<string> } as const;

export const reportCommand: CommandModule<object, ReportArguments> = {
  command: "report <runs..>",
  describe: "Write one HTML page that shows and compares runs",
  builder: (yargs) =>
    yargs
      .positional("runs", {
        type: "string",
        array: true,
        demandOption: true,
        describe: "Run folders, or folders of them",
      })
      .option("out", { ...text, alias: "o", default: "report.html", describe: "The page to write" })
      .option("csv", { ...text, describe: "Also write a table with a row for each run" })
      .option("title", { ...text, describe: "The page's heading" })
      .option("watch", { type: "boolean", default: false, describe: "Keep the page up to date until the runs end" }),
  async handler({ runs, out, csv, title, watch }): Promise<void> {
    // A slip such as `--out run/metrics.jsonl` must not cost a run its log.
    if (!/\.html?$/i.test(out)) throw new UsageError(`--out: expected a name that ends in .html; got "${out}".`);
    if (csv !== undefined && (!/\.csv$/i.test(csv) || /(^|[\\/])metrics\.csv$/i.test(csv))) {
      throw new UsageError(`--csv: expected a name that ends in .csv, other than a run's metrics.csv; got "${csv}".`);
    }
    const { gatherReport, writePage, writeSummary } = await import("../report/write-report.js");
    const said = new Set<string>();
    const sayOnce = (line: string, print: (line: string) => void): void => {
      // Names come from files, and must not drive the terminal.
      if (!said.has(line)) print(line.replace(/\p{Cc}/gu, "?"));
      said.add(line);
    };
    for (;;) {
      const began = performance.now();
      const report = gatherReport(runs, title);
      const goesOn = watch && report.runs.some(({ status }) => status === "running");
      // Reading long runs again must leave the processor to them.
      const seconds = Math.max(WATCH_SECONDS, Math.ceil((performance.now() - began) / 100));
      writePage(out, { ...report, reloadSeconds: goesOn ? seconds : undefined });
      if (csv !== undefined) await writeSummary(csv, report);
      for (const { name, notes } of report.runs) for (const note of notes) sayOnce(`${name}: ${note}`, console.error);
      const count = report.runs.length === 1 ? "1 run" : `${report.runs.length} runs`;
      const watching = goesOn ? " Keeping it up to date until they end; Ctrl-C stops." : "";
      sayOnce(`Wrote ${out}${csv === undefined ? "" : ` and ${csv}`}: ${count}.${watching}`, console.log);
      if (!goesOn) return;
      await sleep(seconds * 1000);
    }
  },
};
