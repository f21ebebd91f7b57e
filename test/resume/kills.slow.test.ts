import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRng } from "treadle";
import { expect, test } from "vitest";
import { describeEngines } from "../support/engines.js";
import { python } from "../support/needs.js";
import { scratchDir } from "../support/scratch.js";
import { fingerprint } from "./full-run.mjs";
import { loggedLines, startRun } from "./processes.js";

const KILLS = 50;
const MOST_STEPS_PER_LIFE = 8;
const STEPS = KILLS * MOST_STEPS_PER_LIFE + 3;

const READ_EVENTS = `
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
print([event.step for event in EventAccumulator(sys.argv[1], {"scalars": 0}).Reload().Scalars("train/loss")])`;

const unfinishedSaves = (runDir) => {
  const folder = join(runDir, "checkpoints");
  return existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".tmp")) : [];
};

describeEngines("SIGKILL", (engine) => {
  test(`${KILLS} times at random moments changes no bit of the result`, async () => {
    const [unbroken, runDir] = [scratchDir(), scratchDir()];
    const options = { engine, steps: STEPS, data: { workers: 1 } };
    const started = performance.now();
    const reference = startRun({ ...options, runDir: unbroken });
    await reference.printed(/^step/);
    const startUpMs = performance.now() - started;
    expect(await reference.ended).toMatchObject({ code: 0 });

    const rng = createRng(5);
    const unfinished = new Set();
    for (let kill = 0; kill < KILLS; kill++) {
      const moment = ["training", "saving", "training", "training", "starting"][kill % 5];
      const run = startRun({ ...options, runDir, holdAfter: MOST_STEPS_PER_LIFE, dieInSave: moment === "saving" });
      if (moment === "starting") await sleep((0.5 + rng() / 2) * startUpMs);
      else if (moment === "saving") await Promise.race([run.ended, run.printed(/^step/, MOST_STEPS_PER_LIFE)]);
      else await run.printed(/^step/, 1 + Math.floor(rng() * 7)).then(() => sleep(rng() * 10));
      run.child.kill("SIGKILL");
      expect(await run.ended).toMatchObject({ signal: "SIGKILL" });
      for (const name of unfinishedSaves(runDir)) unfinished.add(name);
    }
    const last = await startRun({ ...options, runDir }).ended;
    expect(last).toMatchObject({ code: 0 });

    const resumedAt = Number(/^step (\d+)/m.exec(last.output)[1]) - 1;
    console.log(`${unfinished.size} kills fell inside a save, and the last process started at step ${resumedAt}.`);
    expect(unfinished.size).toBeGreaterThanOrEqual(10);
    expect(resumedAt).toBeGreaterThan(10);
    expect(await fingerprint(runDir)).toEqual(await fingerprint(unbroken));
    expect(loggedLines(runDir)).toEqual(loggedLines(unbroken));
    expect(readdirSync(join(runDir, "checkpoints"))).toEqual(readdirSync(join(unbroken, "checkpoints")));
    if (python) {
      const steps = JSON.parse(execFileSync(python, ["-c", READ_EVENTS, runDir], { encoding: "utf8" }));
      expect(steps).toEqual(Array.from({ length: STEPS }, (_, index) => index + 1));
    }
  });
});
