import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { hasNative } from "./support/engines.js";
import { needs } from "./support/needs.js";

const script = fileURLToPath(new URL("stock-faults.mjs", import.meta.url));

async function digest(...args) {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [script, ...args]);
  expect(stderr).not.toContain("Hi, looks like");
  expect(stdout).toMatch(/^[0-9a-f]{64}\n$/);
  return stdout;
}

for (const engine of ["native", "wasm"]) {
  const declare = engine === "native" ? needs("libtensorflow", hasNative) : test;
  declare(
    `on ${engine}, tfjs's faults are gone in either order of imports, and one seed gives the same bits`,
    async () => {
      const before = await digest(engine, "before");
      expect(await digest(engine, "after")).toBe(before);
      expect(await digest(engine, "after", "1")).not.toBe(before);
    },
  );
}
