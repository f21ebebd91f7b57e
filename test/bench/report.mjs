// `treadle report` on a run that logged each of a million steps, beside only parsing those lines.
import { appendFileSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beside, measure, printTable } from "./measure.mjs";

const STEPS = 1_000_000;
const folder = mkdtempSync(join(tmpdir(), "treadle-"));
const [log, page] = [join(folder, "metrics.jsonl"), join(folder, "report.html")];

/** A line with all that a trainer logs. */
const line = (step) => {
  const noise = Math.abs(Math.sin(step * 12.9898));
  const seconds = { data: noise / 1e3, eta: (STEPS - step) / 19, rate: 19 + noise, step: noise / 19 };
  const spent = { data: step / 1901, evaluate: step / 301, hooks: step / 907, step: step / 19 };
  return JSON.stringify({
    step,
    epoch: Math.floor((step - 1) / 1e4),
    gradientNorm: noise,
    lr: 1e-3 * Math.cos(step / STEPS),
    ...Object.fromEntries(Object.entries(seconds).map(([name, value]) => [`time/${name}`, value])),
    ...Object.fromEntries(Object.entries(spent).map(([name, value]) => [`time/spent/${name}`, value])),
    "train/loss": step === 654_321 ? 9 : 2 / (1 + step / 5e4) + noise / 4,
  });
};

const usage = `process.on("exit", () => console.log(JSON.stringify(process.resourceUsage())))`;
const run = (...args) => {
  const used = measure(process.execPath, ["--import", `data:text/javascript,${usage}`, ...args]);
  return [(used.userCPUTime + used.systemCPUTime) / 1e6, used.maxRSS / 1024];
};
const parseOnly = `require("readline").createInterface(require("fs").createReadStream(process.argv[1])).on("line", JSON.parse)`;

try {
  for (let first = 1; first <= STEPS; first += 1e4) {
    appendFileSync(log, `${Array.from({ length: 1e4 }, (_, at) => line(first + at)).join("\n")}\n`);
  }
  const [ours, peer] = [run(beside("../../dist/cli.js"), "report", folder, "--out", page), run("-e", parseOnly, log)];
  printTable([
    ["", "CPU seconds", "peak MB", "ratio"],
    ["treadle report", ...ours, ours[0] / peer[0]],
    ["readline and JSON.parse", ...peer, 1],
  ]);
  console.log(`\nThe log has ${statSync(log).size >> 20} MiB, and the page ${statSync(page).size >> 10} KiB.`);
} finally {
  rmSync(folder, { recursive: true });
}
