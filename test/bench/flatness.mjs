// Whether time and memory stay flat with more data and more steps, and whether memory follows microBatchSize.
import { Trainer, tf, useEngine } from "treadle";
import { beside, measure, median, printTable } from "./measure.mjs";
import * as workloads from "./workloads.mjs";

async function train({ workload, samples, steps, ...sizes }) {
  await useEngine("native");
  const { model, sample, loss } = workloads[workload](tf);
  const pool = Array.from({ length: 64 }, sample);
  class Bench extends Trainer {
    computeLoss(batch) {
      return { loss: loss(batch) };
    }
  }
  const ends = [];
  const clock = { name: "Clock", afterStep: () => ends.push(performance.now()) };
  const data = { train: { length: samples, get: (index) => pool[index % 64] }, ...sizes };
  await new Bench({
    model,
    data,
    optimizer: { type: "Adam", lr: 1e-5 },
    steps,
    hooks: [clock],
    logLevel: "silent",
  }).train();
  const last = ends.slice(-Math.min(500, steps - 1));
  const stepMs = median(last.slice(1).map((end, index) => end - last[index]));
  console.log(JSON.stringify({ stepMs, peakMb: process.resourceUsage().maxRSS / 1024 }));
}

if (process.argv[2]) await train(JSON.parse(process.argv[2]));
else {
  const mlp = { workload: "mlp", samples: 60_000, steps: 1500, batchSize: 64 };
  const resnet = { workload: "resnet", samples: 60_000, steps: 5, batchSize: 64 };
  const cases = {
    "mlp: 60,000 samples, 1,500 steps": mlp,
    "mlp: 600,000 samples": { ...mlp, samples: 600_000 },
    "mlp: 15,000 steps": { ...mlp, steps: 15_000 },
    "resnet: batch 64": resnet,
    "resnet: batch 512": { ...resnet, batchSize: 512 },
    "resnet: batch 512 in micro-batches of 64": { ...resnet, batchSize: 512, microBatchSize: 64 },
  };
  const rows = Object.entries(cases).map(([label, options]) => {
    const result = measure(process.execPath, [beside("flatness.mjs"), JSON.stringify(options)]);
    return [label, result?.stepMs, result?.peakMb];
  });
  printTable([["run", "ms a step, at its end", "peak memory, MB"], ...rows]);
}
