import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { transformSync } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { needs } from "./support/needs.js";
import { typeCheck } from "./support/user-project.js";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const entries = Object.keys(manifest.exports)
  .filter((key) => !key.endsWith(".json"))
  .map((key) => key.replace(".", "treadle"));
const firstExample = readFileSync("README.md", "utf8").match(/^```ts\n(.*?)^```/ms)[1];
const node24 = process.env.TREADLE_TEST_NODE24;
const home = mkdtempSync(join(tmpdir(), "treadle-install-"));
const tarball = join(home, `treadle-${manifest.version}.tgz`);
const tool = (name) => resolve("node_modules/.bin", name);

function run(command, args, cwd = ".") {
  // What npm tells its scripts describes this checkout, not the user's project.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([key]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(key)),
  );
  const { status, stdout, stderr } = spawnSync(command, args, { cwd, env, encoding: "utf8" });
  expect(status, `${command} ${args.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

const CHECKS = `
import * as theirs from "@tensorflow/tfjs";
import { DataLoader, HOOKS, tf } from "treadle";
import * as core from "treadle/core";
for (const entry of ${JSON.stringify(entries)}) await import(entry);
const loader = await DataLoader.create({ dataset: { module: "./numbers.js" }, batchSize: 4, workers: 1, shuffle: false });
for await (const { batch } of loader.batches(0)) console.log("worker", batch.x.data.join());
await loader.close();
console.log("one copy", theirs.Tensor === tf.Tensor, core.HOOKS === HOOKS);`;

function project(name, command, args) {
  const folder = join(home, name);
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  run(command, [...args, "@tensorflow/tfjs@4.22.0", "@types/node@20"], folder);
  writeFileSync(join(folder, "numbers.js"), "export default { length: 4, get: (x) => ({ x }) };");
  writeFileSync(join(folder, "checks.js"), CHECKS);
  writeFileSync(join(folder, "first.js"), transformSync(firstExample, { loader: "ts" }).code);
  writeFileSync(join(folder, "first.ts"), firstExample);
  writeFileSync(
    join(folder, "entries.ts"),
    entries.map((entry, index) => `export * as entry${index} from "${entry}";`).join("\n"),
  );
  return folder;
}

function works(folder, node = process.execPath) {
  rmSync(join(folder, "runs"), { recursive: true, force: true });
  expect(run(node, ["first.js"], folder)).toMatch(/Epoch \d+ done/);
  expect(run(node, ["checks.js"], folder)).toContain("worker 0,1,2,3\none copy true true");
  expect(run("npx", ["--no", "treadle", "list", "optimizers"], folder)).toContain("AdamW");
  expect(typeCheck(folder)).toBe("");
}

beforeAll(() => void run("npm", ["pack", "--ignore-scripts", "--pack-destination", home]));
afterAll(() => rmSync(home, { recursive: true, force: true }));

test("the tarball holds no tests or data, and its manifest and types are sound", () => {
  const files = run("tar", ["-tzf", tarball]).trim().split("\n");
  expect(
    files.filter(
      (file) =>
        !/^package\/(dist\/.*\.(js|css|d\.ts)|package\.json|README\.md|LICENSE)$/.test(file) || /\.test\./.test(file),
    ),
  ).toEqual([]);
  run(tool("publint"), ["run", tarball, "--strict"]);
  run(tool("attw"), [tarball, "--profile", "esm-only", "--no-definitely-typed"]);
});

test("the tarball installs with npm and no scripts", () => {
  const folder = project("npm", "npm", ["install", "--ignore-scripts", "--prefer-offline", tarball]);
  works(folder);
  expect(typeCheck(folder, { module: "esnext", moduleResolution: "bundler" })).toBe("");
});

needs("Node 24", node24)("that installation works on Node 24", () => works(join(home, "npm"), node24));

test("the tarball installs with pnpm", () => {
  works(project("pnpm", tool("pnpm"), ["add", "--store-dir", join(home, "store"), tarball]));
});

test("a git URL installs, building as it does", () => {
  const repository = join(home, "repository");
  for (const file of run("git", ["ls-files"]).trim().split("\n")) cpSync(file, join(repository, file));
  run("git", ["init", "-q"], repository);
  run("git", ["add", "."], repository);
  run("git", ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Copy"], repository);
  const folder = project("git", "npm", ["install", "--prefer-offline", `git+${pathToFileURL(repository)}`]);
  works(folder);
  expect(readdirSync(join(folder, "node_modules/treadle"))).not.toContain("packages");
});
