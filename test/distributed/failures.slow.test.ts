import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { needs } from "../support/needs.js";
import { scratchDir } from "../support/scratch.js";
import { LAUNCHERS, largestGap, launchCommand, script, start, succeed } from "./jobs.js";

function expectPromptFailure({ code, output, endedAt }, cause: RegExp, withinSeconds = 10): void {
  expect(output).toMatch(cause);
  expect(code).not.toBe(0);
  const seconds = (endedAt - Number(/MISHAP (\d+)/.exec(output)?.[1])) / 1000;
  console.log(`ended ${seconds} s after ${cause}`);
  expect(seconds).toBeLessThan(withinSeconds);
}

let unbroken: ReturnType<typeof succeed> | undefined;

describe.each(LAUNCHERS)("$name", ({ name, mpirun }) => {
  const test = needs(name, mpirun);
  const resumable = (procs, ...rest) => launchCommand(mpirun, procs, script("resumable.mjs"), ...rest);

  test("a throw, a kill and a signal each end the job, and it resumes to the unbroken run's bits", async () => {
    unbroken ??= succeed(resumable(2, scratchDir(), "noisy"));
    const { result } = await unbroken;
    const runDir = scratchDir();
    expectPromptFailure(await start(resumable(2, runDir, "noisy", "throw")).ended, /\[rank 1\].*the disk caught fire/);
    const killed = await start(resumable(2, runDir, "noisy", "kill")).ended;
    expectPromptFailure(killed, /signal 9|Killed/);
    expect(killed.output).toMatch(/Resumed from .* at step 5/);

    const paused = start(resumable(2, runDir, "noisy", "pause"));
    await paused.printed("MISHAP");
    paused.child.kill(name === "MPICH" ? "SIGTERM" : "SIGINT");
    expect((await paused.ended).code).toBe(name === "MPICH" ? 143 : 130);

    const resumed = await succeed(resumable(2, runDir, "noisy"));
    expect(resumed.output).toMatch(/Resumed from .* at step 6/);
    expect(resumed.result).toEqual(result);
    const lines = readFileSync(join(runDir, "metrics.jsonl"), "utf8").trim().split("\n");
    expect(new Set(lines).size).toBe(lines.length);
  });

  for (const [fate, procs, cause] of [
    ["throw", 2, /\[rank 1\] Error: outside any trainer/],
    ["early", 2, /Error: before joining/],
    ["leave", 2, /Rank 1 ended with exit code 0 while this one waited in barrier/],
    ["hang", 3, /Timed out after 3 s in barrier: no answer from rank 2\./],
  ] as const) {
    test(`a rank's ${fate} ends the job`, async () => {
      const job = start(launchCommand(mpirun, procs, "--timeout", "3", script("mishap.mjs"), fate));
      expectPromptFailure(await job.ended, cause, fate === "hang" ? 13 : 10);
    });
  }

  test("a rank that waits 2 seconds leaves its core to the others", async () => {
    expect((await succeed(launchCommand(mpirun, 2, script("mishap.mjs"), "late"))).result).toBeLessThan(0.5);
  });

  test("killing the launcher leaves no rank behind", async () => {
    const job = start(launchCommand(mpirun, 2, script("mishap.mjs"), "hang"));
    await job.printed("MISHAP");
    job.child.kill("SIGKILL");
    expect((await job.ended).result).toBeNull();
  });
});

const [{ name, mpirun }] = LAUNCHERS;

needs(name, mpirun)("a run that one of 3 ranks stops resumes on 2, and ends where 1 does", async () => {
  const run = (procs, ...rest) => succeed(launchCommand(mpirun, procs, script("resumable.mjs"), ...rest));
  const runDir = scratchDir();
  expect((await run(3, runDir, "exact", "stop")).result.step).toBe(6);
  const [resumed, alone] = [await run(2, runDir, "exact"), await run(1, scratchDir(), "exact")];
  expect(resumed.output).toMatch(/Resumed from .* at step 6/);
  expect(largestGap(resumed.result.weights, alone.result.weights)).toBeLessThan(1e-5);
});

needs("Open MPI", LAUNCHERS[0].mpirun)("gathering more than 2 GiB is refused", async () => {
  const { code, output } = await start(launchCommand(LAUNCHERS[0].mpirun, 2, script("mishap.mjs"), "excess")).ended;
  expect(output).toMatch(/the limit is 2 GiB/);
  expect(code).not.toBe(0);
});
