// ABINet at its published size: the time and memory of a joint training step.
import { cpus } from "node:os";
import { TextTrainer } from "treadle/text";

const BATCH_SIZE = 8;
const rows = [];
let began;
const trainer = new TextTrainer({
  model: { type: "ABINet" },
  data: {
    train: {
      type: "RenderedWords",
      words: ["recognition", "scene", "text"],
      length: 3 * BATCH_SIZE,
      fonts: ["bitmap"],
    },
    batchSize: BATCH_SIZE,
  },
  optimizer: { type: "Adam", lr: 1e-4 },
  clipGradNorm: 20,
  steps: 3,
  seed: 0,
  logLevel: "warn",
  hooks: [
    {
      name: "Stopwatch",
      beforeStep() {
        began = { ms: performance.now(), cpu: process.cpuUsage() };
      },
      afterStep({ output }) {
        const { user, system } = process.cpuUsage(began.cpu);
        rows.push({
          seconds: Number(((performance.now() - began.ms) / 1e3).toFixed(2)),
          "CPU seconds": Number(((user + system) / 1e6).toFixed(2)),
          "peak memory, MB": Math.round(process.resourceUsage().maxRSS / 1024),
          loss: Number(output.loss.toFixed(3)),
        });
      },
    },
  ],
});
await trainer.train();
const parameters = trainer.model.trainableVariables().reduce((sum, { size }) => sum + size, 0);
console.log(`ABINet, ${parameters.toLocaleString("en-US")} parameters, batch ${BATCH_SIZE}, on ${cpus()[0].model}.`);
console.table(rows);
