import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { findProgram, needs } from "../../../test/support/needs.js";
import { openProject, shouts } from "./treadle.js";

test("the saved config of a run in code starts it again, instances and all", () => {
  const { treadle } = openProject();
  const expected = { status: 0, stdout: `${shouts[0]}${shouts[1]}bye 2\n`, stderr: "" };
  expect(treadle("train", "in-code.ts", "--run-dir", "one")).toEqual(expected);
  expect(treadle("train", "one/config.json", "--run-dir", "two")).toEqual(expected);
  expect(treadle("train", "two")).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("resume") });
});

test("loader workers get the config's imports, and null switches an option off", () => {
  const { treadle } = openProject();
  const { stdout, stderr } = treadle("train", "run.yaml", "--set", "data.workers=1", "scheduler=null", "data.val=null");
  expect([stdout, stderr]).toEqual([`${shouts[0]}hey 2 0.500 1.0000\n`, ""]);
});

test("plain JavaScript registers with the running copy too, as a module or as CommonJS", () => {
  const { folder, treadle } = openProject();
  const register = (name) => `HOOKS.register("${name}", z.object({ loud: z.boolean().default(true) }), () => ({}));`;
  writeFileSync(join(folder, "a.mjs"), `import { HOOKS, z } from "treadle"; ${register("A")}`);
  writeFileSync(join(folder, "b.cjs"), `const { HOOKS, z } = require("treadle/core"); ${register("B")}`);
  writeFileSync(join(folder, "c.js"), `import { HOOKS, z } from "treadle"; ${register("C")}`);
  writeFileSync(join(folder, "js.yaml"), "imports: [a.mjs, b.cjs, c.js]");
  const { stdout, stderr } = treadle("list", "--config", "js.yaml", "--json");
  expect(stderr).toBe("");
  const options = [{ name: "loud", type: "boolean", required: false, default: true }];
  const listed = JSON.parse(stdout);
  for (const name of "ABC") expect(listed).toContainEqual({ registry: "hooks", name, options });
  expect(treadle("list", "optimizer", "adamw").stdout).toContain("weightDecay: number = 0.01");
});

test("config prints what a file resolves to, and checks it when asked", () => {
  const { treadle } = openProject();
  const printed = JSON.parse(treadle("config", "--set", "clipGradNorm=inf", "run.yaml").stdout);
  expect(printed).toMatchObject({ optimizer: { lr: 0.5 }, runDir: "runs/run", clipGradNorm: Infinity });
  expect(parse(treadle("config", "in-code.ts", "--format", "yaml").stdout).hooks[2]).toBe("[bye]");
  expect(treadle("config", "run.yaml", "--check", "--set", "optimizer.lr=fast")).toEqual({
    status: 1,
    stdout: "",
    stderr: 'treadle: optimizer.lr: expected number; got "fast".\n',
  });
});

test.each([
  [["train", "run.yaml", "--set", "hooks.0.type=Shoot"], 1, /hooks\[0\].type: .*Did you mean "Shout"/],
  [["train", "gone.yaml"], 1, /gone.yaml: there is no such file/],
  [["train", "run.yaml", "--resume"], 1, /checkpoint/],
  [["eval", "run.yaml", "--set", "resume=auto"], 1, /checkpoint/],
  [["eval", "in-code.ts"], 2, /no weights to score/],
])("%j fails with %i", (words, status, message) => {
  const result = openProject().treadle(...words);
  expect(result).toEqual({ status, stdout: "", stderr: expect.stringMatching(message) });
  expect(result.stderr).not.toMatch(/\n +at /);
});

needs("mpirun", findProgram("mpirun"))("--procs trains and evaluates on two processes", () => {
  const { treadle } = openProject();
  const { status, stdout } = treadle("train", "run.yaml", "--procs", "2", "--set", "hooks.0.word=two ranks");
  const lines = [shouts[0], shouts[0], shouts[1], shouts[1]].map((line) => line.trim().replace("hey", "two ranks"));
  expect([status, stdout.trim().split("\n").sort()]).toEqual([0, lines]);
  expect(JSON.parse(treadle("eval", "runs/run", "--procs", "2", "--json").stdout).loss).toBeCloseTo(0.5625, 5);
});
