import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const packages = fileURLToPath(new URL("packages", import.meta.url));
const slow = "**/*.slow.test.ts";
const roots = ["packages/*/{src,test}", "test"];

export default defineConfig({
  resolve: {
    // Tests import the source under the names that users know. Scripts that tests spawn get `dist/` instead.
    alias: [
      { find: /^treadle$/, replacement: `${packages}/treadle/src/index.ts` },
      { find: /^treadle\/(\w+)$/, replacement: `${packages}/$1/src/index.ts` },
    ],
  },
  test: {
    pool: "forks",
    maxWorkers: 2,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    silent: "passed-only",
    experimental: { fsModuleCache: true },
    projects: [
      {
        extends: true,
        test: { name: "quick", include: roots.map((root) => `${root}/**/*.test.ts`), exclude: [slow] },
      },
      { extends: true, test: { name: "slow", include: roots.map((root) => `${root}/${slow}`), testTimeout: 600_000 } },
    ],
  },
});
