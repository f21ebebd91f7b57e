import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { inspectCheckpoint, loadWeights, readCheckpoint, tf } from "treadle";
import { describe, expect, test } from "vitest";
import { writeCheckpoint } from "../../packages/train/src/checkpoint/checkpoint-file.js";
import { findProgram, needs, python } from "../support/needs.js";
import { scratchDir } from "../support/scratch.js";
import { savedSteps } from "./counter-run.js";
import { FullRun, fingerprint } from "./full-run.mjs";
import { loggedLines, startRun } from "./processes.js";

const options = { engine: "wasm", steps: 14 };
const cli = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
const fixture = fileURLToPath(new URL("fixtures/version-1.safetensors", import.meta.url));

describe("signals", () => {
  test("each finishes the step, saves, flushes and gives its exit code, and the run ends as if unbroken", async () => {
    const [unbroken, runDir] = [scratchDir(), scratchDir()];
    await startRun({ ...options, runDir: unbroken }).ended;
    for (const [name, step, code] of [
      ["SIGINT", 2, 130],
      ["SIGTERM", 5, 143],
      ["SIGUSR1", 8, 138],
    ]) {
      expect(await startRun({ ...options, runDir, signal: { name, step } }).ended).toMatchObject({ code });
      expect([(await inspectCheckpoint(runDir)).step, loggedLines(runDir).at(-1).step]).toEqual([step, step]);
    }
    await startRun({ ...options, runDir }).ended;
    expect(await fingerprint(runDir)).toEqual(await fingerprint(unbroken));
    expect(loggedLines(runDir)).toEqual(loggedLines(unbroken));
  });

  test("a second Ctrl-C ends a step that does not, and until then the folder is refused to others", async () => {
    const runDir = scratchDir();
    const run = startRun({ ...options, runDir, holdAfter: 4 });
    await run.printed(/^step 4/);
    await expect(new FullRun({ ...options, runDir }).train()).rejects.toThrow(`in use: process ${run.child.pid}`);
    for (let ended = false; !ended; ended = await Promise.race([run.ended, sleep(300, false)]))
      run.child.kill("SIGINT");
    expect(await run.ended).toMatchObject({ code: 130 });
    await new FullRun({ ...options, runDir }).train();
  });

  test("no handler is left when train() returns", async () => {
    const count = () => ["SIGINT", "SIGTERM", "SIGUSR1", "exit"].map((name) => process.listenerCount(name));
    await new FullRun({ ...options, steps: 1 }).train();
    const before = count();
    await new FullRun({ ...options, steps: 1, runDir: scratchDir() }).train();
    expect(count()).toEqual(before);
  });
});

test("when the disk takes no more, no earlier checkpoint is lost and the run ends with an error", async () => {
  const runDir = scratchDir();
  // From step 7 on, the state is larger than a file may be.
  const growing = { ballast: { after: 7, bytes: 4e6 }, checkpoint: { keep: 1, best: [] }, logLevel: "error" };
  const limit = ["sh", "-c", 'ulimit -f 2000; exec "$@"', "sh"];
  const { code, output } = await startRun({ ...options, ...growing, runDir }, limit).ended;
  expect(code).toBe(1);
  expect(output).toMatch(/Error: The checkpoint of step 9 could not be saved.*EFBIG.*is of step 6/);
  expect(output).toMatch(/step 14\n.*CheckpointError: The checkpoint of step 14/s);
  expect(readdirSync(join(runDir, "checkpoints"))).toEqual(["index.json", "step-6.safetensors"]);
  expect((await startRun({ ...options, runDir }).ended).output).toMatch(/^step 7\n.*returned/s);
});

needs("Python with safetensors", python)(
  "Python's safetensors opens a checkpoint, and zlib agrees with its sums",
  async () => {
    const script = `
import json, sys, zlib
from safetensors import safe_open
with safe_open(sys.argv[1], "np") as file:
    tensors = {name: file.get_tensor(name).tolist() for name in file.keys()}
    metadata = file.metadata()
raw = open(sys.argv[1], "rb").read()
end = 8 + int.from_bytes(raw[:8], "little")
header = raw[:end].replace(metadata["checksum"][:14].encode(), b"crc32:00000000", 1)
assert metadata["checksum"] == f"crc32:{zlib.crc32(header):08x}:{zlib.crc32(raw[end:]):08x}"
print(json.dumps({"weight": tensors["model.5.weight"], "step": json.loads(metadata["summary"])["step"]}))`;
    const runDir = scratchDir();
    await new FullRun({ ...options, steps: 2, runDir }).train();
    const { path, state } = await readCheckpoint(runDir);
    const read = JSON.parse(execFileSync(python, ["-c", script, path], { encoding: "utf8" }));
    expect(read).toEqual({ weight: state.model["5.weight"].arraySync(), step: 2 });
  },
);

needs("mpirun", findProgram("mpirun"))("two ranks stop, resume and end as if unbroken", async () => {
  const [unbroken, runDir] = [scratchDir(), scratchDir()];
  const launch = async (more) => {
    const script = fileURLToPath(new URL("train-process.mjs", import.meta.url));
    const args = [cli, "launch", "--procs", "2", script, JSON.stringify({ ...options, ...more })];
    return spawnSync(process.execPath, args, { encoding: "utf8", timeout: 200_000 });
  };
  expect(await launch({ runDir: unbroken })).toMatchObject({ status: 0 });
  await launch({ runDir, signal: { name: "SIGTERM", step: 7 } });
  expect(savedSteps(runDir).at(-1)).toBe(7);
  expect(await launch({ runDir })).toMatchObject({ status: 0 });
  expect(await fingerprint(runDir)).toEqual(await fingerprint(unbroken));
});

test("treadle inspect shows a checkpoint, and fails on another file", () => {
  const inspect = (...args) => spawnSync(process.execPath, [cli, "inspect", ...args], { encoding: "utf8" });
  expect(inspect(fixture).stdout).toMatch(
    /version 1, checksum correct\nstep +7\n.*model\.0\.weight +F32 +\[3, 3, 1, 4\]/s,
  );
  expect(JSON.parse(inspect(fixture, "--json").stdout)).toMatchObject({ step: 7, config: { epochs: 2 } });
  expect(inspect(cli)).toMatchObject({ status: 1, stderr: expect.stringMatching(/^treadle: \S+ is damaged[^\n]+\n$/) });
});

test("a file over 2 GiB is written and checked", async () => {
  const path = join(scratchDir(), "large.safetensors");
  // One small tensor under many names makes a large file with little memory.
  const tensor = tf.range(0, 2 ** 22).add(1);
  await writeCheckpoint(path, { many: Array(130).fill(tensor), model: { last: tf.tensor1d([1, 2, 3]) } });
  expect(statSync(path).size).toBeGreaterThan(2 ** 31);
  const last = tf.variable(tf.zeros([3]));
  await loadWeights({ last }, path);
  expect(last.arraySync()).toEqual([1, 2, 3]);
});
