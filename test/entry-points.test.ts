import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";

function packagesLoadedBy(entry: string): string {
  const script = `await import("${entry}");
    const { createRequire } = await import("node:module");
    console.log(Object.keys(createRequire(process.cwd() + "/").cache).join("\\n"));`;
  return execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
}

test.each(["treadle/core", "treadle/data", "treadle/media"])("%s loads no tensor library", (entry) => {
  expect(packagesLoadedBy(entry)).not.toMatch(/tensorflow|koffi/);
});

test("treadle loads tfjs, and nothing that only some programs use", () => {
  const loaded = packagesLoadedBy("treadle");
  expect(loaded).toMatch(/tfjs-core/);
  expect(loaded).not.toMatch(/node_modules.(sharp|koffi|jiti|vega|protobufjs)/);
});
