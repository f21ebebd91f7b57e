// CounTR at its published size: the time and memory of a pre-training step and of a fine-tuning step.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";

const STAGE = "TREADLE_BENCH_STAGE";

async function measure(stage) {
  const { CountingTrainer, densityMap, MaskedAutoencoderTrainer } = await import("treadle/counting");
  const noise = (...shape) => ({ data: new Float32Array(shape.reduce((a, b) => a * b)).map(Math.random), shape });
  const density = densityMap([[100, 200]], { height: 384, width: 384 });
  const sample = { image: noise(384, 384, 3), exemplars: noise(3, 64, 64, 3), density, count: 1 };
  const steps = [];
  let began;
  const stopwatch = {
    name: "Stopwatch",
    beforeStep() {
      began = { ms: performance.now(), cpu: process.cpuUsage() };
    },
    afterStep() {
      const { user, system } = process.cpuUsage(began.cpu);
      steps.push({ seconds: (performance.now() - began.ms) / 1e3, cpu: (user + system) / 1e6 });
    },
  };
  const options = { data: { train: [sample], batchSize: 1 }, steps: 2, seed: 0, logLevel: "error", hooks: [stopwatch] };
  const trainer =
    stage === "pre-training" ? new MaskedAutoencoderTrainer(options) : new CountingTrainer({ ...options, shots: 3 });
  await trainer.train();
  const millions = (variables) => Number((variables.reduce((sum, { size }) => sum + size, 0) / 1e6).toFixed(1));
  return {
    stage,
    "weights, M": millions(Object.values(trainer.model.stateDict())),
    "trained, M": millions(trainer.model.trainableVariables()),
    "first step, CPU s": Number(steps[0].cpu.toFixed(1)),
    "second, CPU s": Number(steps[1].cpu.toFixed(1)),
    "second, s": Number(steps[1].seconds.toFixed(1)),
    "peak memory, MB": Math.round(process.resourceUsage().maxRSS / 1024),
    loss: Number(trainer.output.loss.toFixed(3)),
  };
}

if (process.env[STAGE]) console.log(JSON.stringify(await measure(process.env[STAGE])));
else {
  // A process for each stage, so that each has a peak of its own.
  const run = (stage) =>
    execFileSync(process.execPath, [fileURLToPath(import.meta.url)], { env: { ...process.env, [STAGE]: stage } });
  console.log(`CounTR, one image of 384 by 384 in a step, on ${cpus()[0].model}.`);
  console.table(["pre-training", "fine-tuning"].map((stage) => JSON.parse(run(stage))));
}
