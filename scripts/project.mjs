// What the npm scripts share. Only Node's own modules here: this runs before anything is installed.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

/** Runs a program with this process's streams, and ends this process if it fails. */
export function run(command, args, options = {}) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: "inherit", ...options });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

const modifiedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Installs the dependencies when they are missing, and builds `dist/` when a source file is newer than it. */
export function installAndBuild() {
  if (!existsSync(join(root, "node_modules", "esbuild"))) {
    console.log("Installing dependencies.");
    run("npm", ["ci", "--ignore-scripts", "--include=dev"], { shell: process.platform === "win32" });
  }
  const builtAt = modifiedAt("dist/types");
  const sources = readdirSync(join(root, "packages"), { recursive: true }).filter((file) => /\.(ts|css)$/.test(file));
  if (sources.some((file) => modifiedAt(join("packages", file)) > builtAt))
    run(process.execPath, ["scripts/build.mjs"]);
}

/**
 * Gets libtensorflow from conda-forge when there is none and a conda tool is on the PATH, unless `install` is false or
 * `TREADLE_NO_SETUP` is set. It never fetches anything in another way. Returns whether the native engine has a library.
 */
export async function offerLibrary({ install = true } = {}) {
  const { findLibrary } = await import("treadle");
  if (findLibrary()) return true;
  const folders = (process.env.PATH ?? "").split(delimiter);
  const onPath = (name) =>
    folders.some((folder) => ["", ".exe", ".bat"].some((end) => existsSync(join(folder, name + end))));
  const tool = ["micromamba", "mamba", "conda"].find(onPath);
  if (!tool || !install || process.env.TREADLE_NO_SETUP || process.env.TREADLE_ENGINE === "wasm") return false;
  console.log(`Getting libtensorflow from conda-forge with ${tool}, once. To do without, set TREADLE_NO_SETUP=1.`);
  const { status } = spawnSync(process.execPath, ["dist/cli.js", "setup", "--from", "conda"], {
    cwd: root,
    stdio: "inherit",
  });
  if (status !== 0) console.log("That failed, so the WASM engine will be used.");
  return status === 0;
}
