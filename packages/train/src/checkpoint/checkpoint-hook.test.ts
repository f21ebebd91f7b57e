import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { CounterRun, run, savedSteps } from "../../../../test/resume/counter-run.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { inspectCheckpoint } from "./index.js";
import { lockRunFolder } from "./run-lock.js";

const fileOf = (runDir, step) => join(runDir, "checkpoints", `step-${step}.safetensors`);
const indexOf = (runDir) => JSON.parse(readFileSync(join(runDir, "checkpoints", "index.json"), "utf8"));
const bestOf = (runDir, checkpoint = "best") => inspectCheckpoint(runDir, { checkpoint }).then(({ step }) => step);
const at = (step, act) => ({ name: `at-${step}`, afterStep: (trainer) => trainer.step === step && act(trainer) });
const crashAt = (step) => at(step, () => Promise.reject(new Error("crash")));
const best = { metric: "accuracy", mode: "max" };

function flipLastBit(path) {
  const bytes = readFileSync(path);
  bytes[bytes.length - 1] ^= 1;
  writeFileSync(path, bytes);
}

describe("what is kept", () => {
  test.each([
    [{}, [8, 10, 11]],
    [{ every: { steps: 3 }, keep: 2, final: false }, [6, 9]],
    [{ every: { epochs: 2 }, keep: "all" }, [4, 8, 11]],
    [{ keep: 1, milestones: [3, 4] }, [3, 4, 11]],
    [{ every: false, milestones: { steps: 5 } }, [5, 10, 11]],
    [{ every: { seconds: 1e-9 }, keep: 4 }, [8, 9, 10, 11]],
  ])("%j", async (checkpoint, steps) => {
    const runDir = scratchDir();
    await run(runDir, { steps: 11, checkpoint });
    expect(savedSteps(runDir)).toEqual(steps);
    expect(indexOf(runDir).checkpoints.map(({ step }) => step)).toEqual(steps.toReversed());
    expect(readdirSync(runDir)).toEqual(["checkpoints"]);
  });

  test("NaN is never the best, 0 counts, and each metric's best stays outside the rotation", async () => {
    const runDir = scratchDir();
    const checkpoint = { keep: 1, best: [best, { metric: "val/loss" }] };
    await run(runDir, { steps: 12, scores: [Number.NaN, 0, 0.7, Number.NaN, 0.7, 0.1], checkpoint });
    expect(savedSteps(runDir)).toEqual([4, 6, 12]);
    expect([await bestOf(runDir), await bestOf(runDir, "best:loss")]).toEqual([6, 4]);
    expect(indexOf(runDir).best[0]).toEqual({ file: "step-6.safetensors", ...best, value: 0.7, step: 6 });
  });

  test("the best stays across a resume, also after a crash between it and the next periodic save", async () => {
    const runDir = scratchDir();
    const options = {
      steps: 12,
      scores: [0.1, 0.2, 0.9, 0.5, 0.5, 0.5],
      checkpoint: { every: { steps: 4 }, keep: 1, best },
    };
    await expect(run(runDir, { ...options, hooks: [crashAt(7)] })).rejects.toThrow("crash");
    await run(runDir, { ...options, resume: true });
    expect([savedSteps(runDir), await bestOf(runDir)]).toEqual([[6, 12], 6]);
  });

  test("any scalar in the storage can choose the best", async () => {
    const runDir = scratchDir();
    const hooks = [
      { name: "fid", afterStep: ({ storage, step }) => storage.putScalar("test/fid", Math.abs(step - 3)) },
    ];
    await run(runDir, { steps: 7, hooks, checkpoint: { best: { metric: "test/fid", mode: "min" } } });
    expect(await bestOf(runDir)).toBe(3);
  });

  test("a misspelt metric is an error at the first evaluation, after that epoch's save", async () => {
    const runDir = scratchDir();
    const running = run(runDir, { steps: 8, scores: [1], checkpoint: { best: { metric: "acuracy", mode: "max" } } });
    await expect(running).rejects.toThrow('Did you mean "accuracy"');
    expect(savedSteps(runDir)).toEqual([2]);
    expect(() => new CounterRun(runDir, { steps: 1, checkpoint: { best: { metric: "iou" } } })).toThrow(/best\.mode/);
  });

  test("a stopped run is saved before afterTrain can change its state", async () => {
    const runDir = scratchDir();
    let phase = "training";
    const hook = { name: "late", stateDict: () => phase, loadStateDict() {}, afterTrain: () => (phase = "over") };
    await run(runDir, { steps: 8, hooks: [hook, at(3, ({ stop }) => stop())] });
    expect(await inspectCheckpoint(runDir)).toMatchObject({
      step: 3,
      reasons: ["final"],
      state: { hooks: { late: "training" } },
    });
  });

  test("a finished run is saved once, and again only if afterTrain changes its state", async () => {
    const saves = ({ messages }) => messages.filter((message) => message.includes("Saved step-4"));
    const tester = { name: "test", afterTrain: ({ storage }) => storage.putScalar("test/loss", 1) };
    const runDir = scratchDir();
    expect(saves(await run(runDir, { steps: 4, hooks: [tester] }))).toEqual([
      "info: Saved step-4.safetensors (periodic, final).",
    ]);
    expect(saves(await run(runDir, { steps: 4, hooks: [tester], resume: true }))).toEqual([]);

    // The first attempt dies in afterTrain, and the second makes up for it.
    const values = new Float32Array(1);
    const late = (afterTrain) => [{ name: "late", stateDict: () => values, loadStateDict() {}, afterTrain }];
    const options = { steps: 4, resume: "auto" };
    const other = scratchDir();
    await expect(run(other, { ...options, hooks: late(() => Promise.reject(new Error("crash"))) })).rejects.toThrow();
    expect(saves(await run(other, { ...options, hooks: late(() => values.fill(1)) }))).toHaveLength(1);
    expect(saves(await run(scratchDir(), { ...options, hooks: late(() => values.fill(2)) }))).toHaveLength(2);
  });

  test("state that cannot be saved is refused before step 1", async () => {
    const hooks = [{ name: "odd", stateDict: () => ({ at: new URL("file:///") }), loadStateDict() {} }];
    const trainer = new CounterRun(scratchDir(), { steps: 4, hooks });
    await expect(trainer.train()).rejects.toThrow(/hooks\.odd\.at.*an instance of URL/);
    expect(trainer.step).toBe(0);
  });

  test("a failed save is reported and prunes nothing; a failed final save is an error", async () => {
    const runDir = scratchDir();
    const block = (step) => at(step, () => mkdirSync(join(fileOf(runDir, step), "in-the-way"), { recursive: true }));
    const trainer = new CounterRun(runDir, { steps: 6, checkpoint: { keep: 1 }, hooks: [block(4), block(6)] });
    await expect(trainer.train()).rejects.toMatchObject({ problem: "not-saved" });
    expect(trainer.messages.join("\n")).toMatch(/error: The checkpoint of step 4 could not be saved.*is of step 2/);
    expect((await inspectCheckpoint(fileOf(runDir, 2))).step).toBe(2);
    expect(readdirSync(join(runDir, "checkpoints")).filter((name) => name.endsWith(".tmp"))).toEqual([]);
  });
});

describe("resume", () => {
  async function earlierRun() {
    const runDir = scratchDir();
    await run(runDir, { steps: 6, scores: [0.1, 0.9, 0.5], checkpoint: { best } });
    return runDir;
  }

  test("auto starts afresh, true needs a checkpoint, and without it a used folder is refused", async () => {
    await expect(run(scratchDir(), { steps: 2, resume: true })).rejects.toThrow(/holds no checkpoint/);
    await expect(run(scratchDir(), { steps: 2, resume: "nowhere" })).rejects.toThrow(/nowhere does not exist/);
    const runDir = scratchDir();
    expect((await run(runDir, { steps: 2, resume: "auto" })).startedAt).toBe(0);
    await expect(run(runDir, { steps: 4 })).rejects.toThrow(/already holds checkpoints, up to step 2/);
    expect((await run(runDir, { steps: 4, resume: "auto" })).startedAt).toBe(2);
  });

  test.each([
    ["truncated", (path) => truncateSync(path, 300)],
    ["empty", (path) => truncateSync(path, 0)],
    ["flipped", flipLastBit],
  ])("a %s newest file is reported and kept, and the one before is used", async (_, harm) => {
    const runDir = await earlierRun();
    harm(fileOf(runDir, 6));
    await expect(run(runDir, { steps: 8, resume: fileOf(runDir, 6) })).rejects.toMatchObject({ problem: "damaged" });
    const { startedAt, messages } = await run(runDir, { steps: 8, resume: "auto" });
    expect(startedAt).toBe(4);
    expect(messages[0]).toMatch(/warn: .*step-6\.safetensors is damaged/);
    expect(existsSync(`${fileOf(runDir, 6)}.damaged`)).toBe(true);
  });

  test("with every file damaged, auto is an error and nothing is touched", async () => {
    const runDir = await earlierRun();
    for (const step of [2, 4, 6]) flipLastBit(fileOf(runDir, step));
    await expect(run(runDir, { steps: 8, resume: "auto" })).rejects.toThrow(/no sound checkpoint.*step-6.*step-2/s);
    expect(savedSteps(runDir)).toEqual([2, 4, 6]);
  });

  test("a newer format is refused rather than skipped", async () => {
    const runDir = await earlierRun();
    const text = readFileSync(fileOf(runDir, 6), "latin1").replace('"format_version":"1"', '"format_version":"2"');
    writeFileSync(fileOf(runDir, 6), text, "latin1");
    await expect(run(runDir, { steps: 8, resume: "auto" })).rejects.toThrow(/step-6.*newer format, version 2/);
  });

  test.each(["best", "best:accuracy", "step-4", "checkpoints/step-4.safetensors"])(
    "from %s, later checkpoints are set aside and do not mislead the next resume",
    async (resume) => {
      const runDir = await earlierRun();
      await expect(run(runDir, { steps: 8, resume, hooks: [crashAt(5)] })).rejects.toThrow("crash");
      expect([savedSteps(runDir), savedSteps(runDir, "checkpoints/abandoned-1")]).toEqual([[2, 4], [6]]);
      expect(indexOf(runDir).newest).toBe("step-4.safetensors");
      expect((await run(runDir, { steps: 8, resume: "auto" })).startedAt).toBe(4);
    },
  );

  test("from another run's folder leaves that one alone", async () => {
    const [source, runDir] = [await earlierRun(), scratchDir()];
    await run(runDir, { steps: 8, resume: source, checkpoint: { keep: 1 } });
    expect([savedSteps(source), savedSteps(runDir)]).toEqual([[2, 4, 6], [8]]);
  });

  test("no index can mislead it, temporary files go, and other files stay", async () => {
    const runDir = await earlierRun();
    const inside = (name) => join(runDir, "checkpoints", name);
    for (const name of ["../precious", "notes.txt", "step-9.safetensors.0a1b2c3d.tmp"])
      writeFileSync(inside(name), "x");
    rmSync(fileOf(runDir, 2));
    for (const [steps, text] of [
      [8, "{"],
      [10, '{"checkpoints":[{"file":"../precious","step":1}]}'],
    ]) {
      writeFileSync(inside("index.json"), text);
      await run(runDir, { steps, resume: true, checkpoint: { keep: 1 } });
    }
    expect(readdirSync(inside("")).sort()).toEqual([
      "index.json",
      "notes.txt",
      "step-10.safetensors",
      "step-4.safetensors",
    ]);
    expect([existsSync(inside("../precious")), indexOf(runDir).best[0].step]).toEqual([true, 4]);
  });
});

describe("the lock", () => {
  const quiet = { info() {} };
  const foreign = ".lock.node7.0123456789ab.4242.1.00000000";

  test("of contenders that start together, one gets the folder", async () => {
    const folder = scratchDir();
    const results = await Promise.allSettled([1, 2, 3].map(() => lockRunFolder(folder, quiet)));
    const winners = results.filter(({ status }) => status === "fulfilled");
    expect(winners).toHaveLength(1);
    expect(results.find(({ reason }) => reason).reason.message).toContain(`in use: process ${process.pid}`);
    winners[0].value();
    expect(readdirSync(folder)).toEqual([]);
  });

  test.runIf(process.platform === "linux")("a lock whose process number was reused does not block", async () => {
    const folder = scratchDir();
    const release = await lockRunFolder(folder, quiet);
    const [name] = readdirSync(folder);
    renameSync(join(folder, name), join(folder, name.replace(/\.\d+\.(\w+)$/, ".1.$1")));
    release();
    (await lockRunFolder(folder, quiet))();
    expect(readdirSync(folder)).toEqual([]);
  });

  test("another host's lock blocks while it is touched, and not once it has fallen silent", async () => {
    const folder = scratchDir();
    const touch = (secondsAgo) => utimesSync(join(folder, foreign), new Date(), Date.now() / 1000 - secondsAgo);
    writeFileSync(join(folder, foreign), "");
    touch(1);
    const refusal = expect(lockRunFolder(folder, quiet)).rejects.toThrow("process 4242 on node7");
    await sleep(20).then(() => touch(0));
    await refusal;
    touch(29.8);
    (await lockRunFolder(folder, quiet))();
    expect(readdirSync(folder)).toEqual([]);
  });

  test("a run whose folder was taken over saves nothing more", async () => {
    const runDir = scratchDir();
    const takeOver = () =>
      renameSync(
        join(
          runDir,
          readdirSync(runDir).find((name) => name.startsWith(".lock")),
        ),
        join(runDir, foreign),
      );
    await expect(run(runDir, { steps: 6, hooks: [at(3, takeOver)] })).rejects.toThrow(/4242 on node7 has taken over/);
    expect(savedSteps(runDir)).toEqual([2]);
  });
});
