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

/** Reads, logs and saves as a real run does, but skips the arithmetic, so that 100,000 steps take seconds. */
class Filler extends Fit {
  runStep() {
    if (this.step < 10) return super.runStep();
    this.storage.putScalars({ "train/loss": 1 / this.step, gradientNorm: 1 }, { sampled: true, smoothingHint: true });
    this.storage.putScalar("lr", this.lr, { sampled: true });
  }
}

const scalarModel = () => ({ w: tf.variable(tf.zeros([1])) });

/** Both resumes are inside one long epoch, and are timed from `new` to the end of the first step. */
async function benchResume() {
  await useEngine("wasm");
  const runs = [10, 100_000].map((steps) => ({ steps, runDir: join(folder, `resume-${steps}`), times: [] }));
  for (const { steps, runDir } of runs) await new Filler(scalarModel(), { steps, runDir }).train();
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

class Large extends Fit {
  computeLoss() {
    return { loss: tf.addN(Object.values(this.model).map((weight) => weight.mean())) };
  }
}

/**
 * Weights and Adam's moments make 100 MB, and all change in every step. The hold is the main thread's work from one
 * step's end until both the next step and the save are done, less its work in a step with no save.
 */
async function benchSave(engine) {
  const { name } = await useEngine(engine);
  const weights = tf.tidy(() => Array.from({ length: 25 }, () => tf.variable(tf.randomUniform([333, 1001]))));
  const runDir = join(folder, `save-${engine}`);
  const [plain, saving, writes] = [[], [], []];
  let [saved, onSaved, mark] = [];
  const clock = {
    name: "clock",
    beforeTrain(trainer) {
      trainer.logger = { ...console, info: (line) => line.startsWith("Saved") && onSaved() };
    },
    async afterStep({ step }) {
      if (saved && step % 4 === 1) {
        await saved;
        saving.push(performance.eventLoopUtilization(mark).active);
        await sleep(100);
      } else if (step % 4 === 3) plain.push(performance.eventLoopUtilization(mark).active);
      else if (step % 4 === 0) {
        const started = performance.now();
        saved = new Promise((resolve) => {
          onSaved = resolve;
        }).then(() => writes.push(performance.now() - started));
      }
      mark = performance.eventLoopUtilization();
    },
  };
  const hooks = [clock, { type: "Checkpoint", every: { steps: 4 }, keep: 1, final: false }];
  await new Large({ ...weights }, { optimizer: { type: "Adam" }, steps: 37, runDir, hooks }).train();
  const { bytes } = await inspectCheckpoint(runDir);
  const held = median(saving) - median(plain);
  show(`${name}: loop held, saving ${Math.round(bytes / 1e6)} MB`, held, "the whole write", median(writes));
  tf.dispose(weights);
}

try {
  await benchSave("auto");
  await benchSave("wasm");
  await benchResume();
} finally {
  rmSync(folder, { recursive: true });
}
