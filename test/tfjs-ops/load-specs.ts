import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { tf } from "treadle";
import { expect } from "vitest";

type Body = (done?: unknown) => unknown;

/** One `it` of tfjs's Jasmine suites. */
export interface Spec {
  name: string;
  run(): Promise<void>;
}

const require = createRequire(import.meta.url);
const ops = join(dirname(require.resolve("@tensorflow/tfjs-core")), "ops");

/** The test files as one script, in which tfjs and its test helpers are whatever `require` gives. */
async function bundle(): Promise<string> {
  const files = readdirSync(ops, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith("_test.js"));
  const library = /^(\.\.?\/)*(\.\.|index|ops|tensor\dd|scalar|gather_nd|ensure_shape|bitwise_and)$/;
  const { outputFiles } = await build({
    stdin: { contents: files.map((file) => `import "./${file.replaceAll("\\", "/")}";`).join("\n"), resolveDir: ops },
    bundle: true,
    write: false,
    format: "cjs",
    platform: "node",
    ignoreAnnotations: true,
    logLevel: "error",
    plugins: [
      {
        name: "tfjs-from-treadle",
        setup: ({ onResolve }) =>
          onResolve({ filter: /^\./ }, ({ path, importer }) => {
            if (path.endsWith("/jasmine_util")) return { path: "jasmine-util", external: true };
            return importer.endsWith("_test.js") && library.test(path) ? { path: "tfjs", external: true } : undefined;
          }),
      },
    ],
  });
  return outputFiles[0].text;
}

/** Runs a Jasmine body, which may take a `done` callback. */
function settle(body: Body): unknown {
  if (body.length === 0) return body();
  return new Promise((resolve, reject) => {
    Promise.resolve(body(Object.assign(resolve, { fail: reject }))).catch(reject);
  });
}

/** Every op test that tfjs-core ships and that does not need a browser, bound to Treadle's `tf`. */
export async function loadSpecs(): Promise<Spec[]> {
  const specs: Spec[] = [];
  const suites: { name: string; before: Body[]; after: Body[] }[] = [];
  const describe = (name: string, body: () => void) => {
    suites.push({ name, before: [], after: [] });
    body();
    suites.pop();
  };
  const it = (name: string, body: Body) => {
    const path = [...suites];
    specs.push({
      name: [...path.map((suite) => suite.name), name].join(" > "),
      async run() {
        tf.engine().startScope();
        try {
          for (const step of [...path.flatMap((suite) => suite.before), body]) await settle(step);
        } finally {
          for (const step of path.flatMap((suite) => suite.after)) await settle(step);
          tf.engine().endScope();
          tf.disposeVariables();
        }
      },
    });
  };
  const before = (body: Body) => suites.at(-1)?.before.push(body);
  const after = (body: Body) => suites.at(-1)?.after.push(body);
  const jasmineUtil = {
    ALL_ENVS: true,
    SYNC_BACKEND_ENVS: true,
    BROWSER_ENVS: false,
    describeWithFlags: (name: string, applies: boolean, body: () => void) => applies && describe(name, body),
  };
  const scope = {
    require: (name: string) => ({ tfjs: { ...tf }, "jasmine-util": jasmineUtil })[name] ?? require(name),
    describe,
    it,
    // tfjs checks arrays by itself, and then calls Jasmine's `expect().nothing()`.
    expect: (...values: unknown[]) => (values.length === 0 ? { nothing() {} } : expect(values[0])),
    beforeAll: before,
    beforeEach: before,
    afterAll: after,
    afterEach: after,
    jasmine: {},
    expectAsync: (promise: Promise<unknown>) => ({
      toBeRejected: () => expect(promise).rejects.toThrow(),
      toBeRejectedWithError: (message?: RegExp) => expect(promise).rejects.toThrow(message),
    }),
  };
  new Function(...Object.keys(scope), await bundle())(...Object.values(scope));
  return specs;
}
