// Trains in a process of its own, with the options given as JSON, and prints each step.
import { readdirSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FullRun } from "./full-run.mjs";

const { holdAfter, dieInSave, signal, ballast, ...options } = JSON.parse(process.argv[2]);
const isSaving = () => readdirSync(join(options.runDir, "checkpoints")).some((name) => /^step.*tmp$/.test(name));
let taken = 0;

const puppet = {
  name: "puppet",
  stateDict: () => (ballast && taken >= ballast.after ? new Uint8Array(ballast.bytes) : null),
  loadStateDict() {},
  async afterStep(trainer) {
    const { step } = trainer;
    taken++;
    writeSync(1, `step ${step}\n`);
    if (dieInSave && isSaving()) process.kill(process.pid, "SIGKILL");
    if (signal?.step === step) {
      // Sent from here, it arrives inside a known step however loaded the machine is.
      process.kill(process.pid, signal.name);
      while (trainer.stopReason === undefined) await sleep(1);
    }
    // So that the run cannot get away from a parent that is slow to kill it.
    if (taken === holdAfter) await sleep(300_000);
  },
};

await new FullRun({ ...options, hooks: [puppet] }).train();
writeSync(1, "returned\n");
