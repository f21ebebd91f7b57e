// Builds the one `dist/` that users install. `--no-types` leaves out the declarations.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { build } from "esbuild";
import { root } from "./project.mjs";

const dist = join(root, "dist");
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const source = (name, file = "index") => join(root, "packages", name, "src", `${file}.ts`);

async function bundle() {
  const subpaths = Object.keys(manifest.exports).filter((key) => /^\.\/\w+$/.test(key));
  const entries = {
    index: source("treadle"),
    cli: source("cli", "main"),
    "loader-worker": source("data", "loader/loader-worker"),
    "launch-rank": source("cli", "launch/launch-rank"),
    ...Object.fromEntries(subpaths.map((key) => [key.slice(2), source(key.slice(2))])),
  };
  await build({
    absWorkingDir: root,
    entryPoints: Object.fromEntries(Object.entries(entries).filter(([, file]) => existsSync(file))),
    outdir: dist,
    bundle: true,
    // Shared chunks keep each registry single. They lie beside the entries, so `import.meta.url` finds the worker.
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    external: Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
    logLevel: "warning",
  });
  // What `treadle report` puts inside its page, for a browser.
  await build({
    absWorkingDir: root,
    entryPoints: {
      "report-page": source("cli", "report/page/main"),
      "report-style": "packages/cli/src/report/page/style.css",
    },
    outdir: dist,
    bundle: true,
    minify: true,
    target: "es2022",
    logLevel: "warning",
  });
  if (existsSync(join(dist, "cli.js"))) chmodSync(join(dist, "cli.js"), 0o755);
}

/** esbuild re-exports tfjs through getters, which would cost a call for each `tf.add` in a step. Its exports never change. */
function inlineReExports() {
  for (const name of readdirSync(dist).filter((file) => file.startsWith("chunk-"))) {
    const code = readFileSync(join(dist, name), "utf8");
    const inlined = code.replace(
      "__defProp(to, key, { get: () => from[key],",
      "__defProp(to, key, { value: from[key],",
    );
    if (inlined !== code) writeFileSync(join(dist, name), inlined);
  }
}

/** Workspace names do not exist in an installed copy, so declarations refer to each other by relative path. */
function declare() {
  const compiler = join(root, "node_modules", "typescript", "bin", "tsc");
  execFileSync(process.execPath, [compiler, "-p", "tsconfig.build.json"], { cwd: root, stdio: ["ignore", 2, 2] });
  const types = join(dist, "types");
  const workspace = /((?:from|module|import)[ (])"(?:@treadle\/(\w+)(?:\/(\w+))?|treadle(?:\/(\w+))?)"/g;
  for (const name of readdirSync(types, { recursive: true }).filter((file) => file.endsWith(".d.ts"))) {
    const file = join(types, name);
    const relink = (_, lead, scoped, entry = "index", subpath = "treadle") => {
      const path = relative(dirname(file), join(types, scoped ?? subpath, "src", `${entry}.js`)).replaceAll(sep, "/");
      return `${lead}"${path.startsWith(".") ? path : `./${path}`}"`;
    };
    const lines = readFileSync(file, "utf8").split("\n");
    // Examples in doc comments keep the names that users type.
    writeFileSync(
      file,
      lines.map((line) => (/^\s*\/?\*/.test(line) ? line : line.replace(workspace, relink))).join("\n"),
    );
  }
}

rmSync(dist, { recursive: true, force: true });
await bundle();
inlineReExports();
if (!process.argv.includes("--no-types")) declare();
