// What a resume costs late in a run against early, and how much of a 100 MB save holds the training loop.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspectCheckpoint, Trainer, tf, useEngine } from "treadle";

const folder = mkdtempSync(join(tmpdir(), "treadle-bench-"));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const show = (what, ms, peer, peerMs) =>
  console.log(
    `${what.padEnd(34)}${ms.toFixed(1).padStart(7)} ms   ${peer.padEnd(20)}${peerMs.toFixed(1).padStart(7)} ms   ratio ${(ms / peerMs).toFixed(2)}`,
  );

class Fit extends Trainer {
  constructor(model, options) {
    const train = { length: 200_000, get: (index) => ({ x: index % 7 }) };
    const optimizer = { type: "SGD", lr: 1e-3 };
    super({ model, optimizer, data: { train, batchSize: 1 }, seed: 1, logLevel: "silent", ...options });
  }

  computeLoss({ x }) {
    return { loss: this.model.w.sub(x).square().mean() };
  }
}

const scalarModel = () => ({ w: tf.variable(tf.zeros([1])) });

/** Both resumes are inside one long epoch, and are timed from `new` to the end of the first step. */
async function benchResume() {
  await useEngine("wasm");
  const runs = [10, 100_000].map((steps) => ({ steps, runDir: join(folder, `resume-${steps}`), times: [] }));
  for (const { steps, runDir } of runs) await new Fit(scalarModel(), { steps, runDir }).train();
  for (let round = 0; round < 31; round++) {
    for (const { steps, runDir, times } of runs) {
      const started = performance.now();
      const hooks = [
        { name: "clock", afterStep: () => times.push(performance.now() - started) },
        { type: "Checkpoint", every: false, final: false },
      ];
      await new Fit(scalarModel(), { steps: steps + 1, runDir, resume: true, hooks }).train();
    }
  }
  show("resume at step 100,000", median(runs[1].times), "at step 10", median(runs[0].times));
}

/** The hold is all the time that the main thread works, from the step's end until the file is in place. */
async function benchSave(engine) {
  const { name } = await useEngine(engine);
  const model = {
    ...scalarModel(),
    rest: Array.from({ length: 25 }, () => tf.tidy(() => tf.variable(tf.randomUniform([1000, 1000]).add(1), false))),
  };
  const runDir = join(folder, `save-${engine}`);
  const [holds, writes] = [[], []];
  let saved;
  const clock = {
    name: "clock",
    afterStep(trainer) {
      const [started, before] = [performance.now(), performance.eventLoopUtilization()];
      saved = new Promise((resolve) => {
        trainer.logger = { ...console, info: (line) => line.startsWith("Saved") && resolve() };
      }).then(() => {
        holds.push(performance.eventLoopUtilization(before).active);
        writes.push(performance.now() - started);
      });
    },
    beforeStep: () => saved?.then(() => sleep(100)),
  };
  const hooks = [clock, { type: "Checkpoint", every: { steps: 1 }, keep: 1, final: false }];
  await new Fit(model, { steps: 9, runDir, hooks }).train();
  const { bytes } = await inspectCheckpoint(runDir);
  show(`${name}: loop held, saving ${Math.round(bytes / 1e6)} MB`, median(holds), "the whole write", median(writes));
  tf.dispose(model);
}

try {
  await benchSave("auto");
  await benchSave("wasm");
  await benchResume();
} finally {
  rmSync(folder, { recursive: true });
}
