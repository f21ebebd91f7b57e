import { expect, test } from "vitest";
import { describeOn } from "../support/engines.js";
import { EXCLUSIONS } from "./exclusions.js";
import { loadSpecs } from "./load-specs.js";

describeOn("native", "tfjs-core's own op tests", () => {
  test("at least 98% pass, and the rest are listed with a reason", async () => {
    const specs = await loadSpecs();
    const excluded = new Set(Object.values(EXCLUSIONS).flat());
    const failures: [name: string, message: string][] = [];
    for (const { name, run } of specs) {
      await run().catch((error) => failures.push([name, String(error).slice(0, 300)]));
    }
    const passed = specs.length - failures.length;
    process.stdout.write(`${passed} of ${specs.length} op tests of tfjs-core pass on the native engine.\n`);
    expect(failures.filter(([name]) => !excluded.has(name))).toEqual([]);
    expect([...excluded].filter((name) => !failures.some(([failed]) => failed === name))).toEqual([]);
    expect(specs.length).toBeGreaterThan(3000);
    expect(passed / specs.length).toBeGreaterThanOrEqual(0.98);
  });
});
