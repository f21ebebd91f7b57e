// SAMPart3D's field at its published size: the time and memory of a step of 90 views of 256 pixels.
import { cpus } from "node:os";
import { createMesh, PartSegmentationTrainer } from "treadle/segmentation";

const square = (x) => ({ vertices: [x, 0, 0, x + 1, 0, 0, x + 1, 1, 0, x, 1, 0], faces: [0, 1, 2, 0, 2, 3] });
let began;
const stopwatch = {
  name: "Stopwatch",
  beforeStep() {
    began = { ms: performance.now(), cpu: process.cpuUsage() };
  },
  afterStep(trainer) {
    const { user, system } = process.cpuUsage(began.cpu);
    const weights = trainer.model.trainableVariables().reduce((sum, { size }) => sum + size, 0);
    console.log(`SAMPart3D's field, the first step, on ${cpus()[0].model}.`);
    console.table([
      {
        "trained, M": Number((weights / 1e6).toFixed(2)),
        "CPU s": Number(((user + system) / 1e6).toFixed(1)),
        s: Number(((performance.now() - began.ms) / 1e3).toFixed(1)),
        "peak memory, MB": Math.round(process.resourceUsage().maxRSS / 1024),
        loss: Number(trainer.output.loss.toFixed(3)),
      },
    ]);
    trainer.stop();
  },
};

await new PartSegmentationTrainer({
  mesh: createMesh({ children: [square(0), square(1)] }),
  // The backbone runs once, before the first step; only the width of its features matters here.
  model: { type: "GroupingField", backbone: { type: "PointNetwork", outChannels: 384 } },
  seed: 0,
  logLevel: "error",
  hooks: [stopwatch],
}).train();
