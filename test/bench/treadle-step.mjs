// node treadle-step.mjs ENGINE WORKLOAD: the workload through Trainer, with its loader and default hooks.
import { Trainer, tf, useEngine } from "treadle";
import { stepTimes } from "./measure.mjs";
import * as workloads from "./workloads.mjs";

const [engine, name] = process.argv.slice(2);
await useEngine(engine);
const { model, batchSize, sample, loss } = workloads[name](tf);

class Bench extends Trainer {
  computeLoss(batch) {
    return { loss: loss(batch) };
  }
}

const times = stepTimes(name);
let last = performance.now();
const clock = {
  name: "Clock",
  // From one step's end to the next, so that loading and hooks count too.
  afterStep({ stop }) {
    const now = performance.now();
    if (times.add(now - last)) stop();
    last = now;
  },
};
const train = Array.from({ length: 16 * batchSize }, sample);
await new Bench({
  model,
  data: { train, batchSize },
  optimizer: { type: "Adam", lr: 1e-3 },
  steps: 1000,
  hooks: [clock],
}).train();
times.print();
