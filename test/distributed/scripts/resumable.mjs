// usage: resumable.mjs RUN_DIR {noisy|exact} [throw|kill|stop|pause]. The last rank meets that fate at step 6.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Regressor } from "./models.mjs";

const [runDir, kind, fate] = process.argv.slice(2);
const mishap = {
  name: "Mishap",
  async afterStep({ step, rank, worldSize, stop }) {
    if (!fate || step !== 6) return;
    // The save of step 5 is written in the background.
    const index = join(runDir, "checkpoints", "index.json");
    while (!existsSync(index) || !readFileSync(index, "utf8").includes("step-5")) await sleep(10);
    if (rank !== worldSize - 1) return;
    console.log(`MISHAP ${Date.now()}`);
    if (fate === "throw") throw new Error("the disk caught fire");
    if (fate === "kill") process.kill(process.pid, "SIGKILL");
    if (fate === "stop") stop("enough");
  },
};
const trainer = new Regressor({
  runDir,
  resume: "auto",
  batchNorm: true,
  // Dropout and unsynchronized statistics depend on how a batch is shared out.
  dropout: kind === "noisy",
  syncBatchNorm: kind === "exact",
  hooks: [mishap, { type: "Checkpoint", every: { steps: 5 } }],
});
if (fate === "pause") {
  const waitForSignal = async () => {
    while (trainer.step === 6 && !trainer.stopReason) await sleep(10);
  };
  trainer.registerHooks([{ name: "Pause", afterStep: waitForSignal }]);
}
await trainer.train();
if (trainer.rank === 0) console.log(`RESULT ${JSON.stringify({ step: trainer.step, weights: trainer.numbers() })}`);
