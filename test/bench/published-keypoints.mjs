// One step of each stage at the published size: the full network on 2 pairs of 480 by 480 pixels.
import { KeypointTrainer } from "treadle/keypoints";

const rows = {};
const cpuSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
let start;
const stopwatch = {
  name: "Stopwatch",
  beforeStep({ stage }) {
    start = { stage, wall: performance.now(), cpu: cpuSeconds() };
  },
  afterStep({ output }) {
    if (output.skipped) throw new Error("The step was skipped.");
    rows[`stage ${start.stage}`] = {
      loss: output.loss.toFixed(3),
      seconds: ((performance.now() - start.wall) / 1000).toFixed(1),
      "CPU seconds": (cpuSeconds() - start.cpu).toFixed(1),
      "peak memory so far, GB": (process.resourceUsage().maxRSS / 1e6).toFixed(1),
    };
  },
};
const data = { train: { type: "PlanePairs" } };
await new KeypointTrainer({ data, steps: 3, stage: [1, 2], seed: 0, hooks: [stopwatch], logLevel: "warn" }).train();
console.log("Each time includes building the engine's function for that stage.");
console.table(rows);
