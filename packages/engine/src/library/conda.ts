import { spawn } from "node:child_process";
import { basename, delimiter, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { EngineError } from "../engine-options.js";
import { LIBRARY_VERSION } from "./cache.js";
import { isFile } from "./find-library.js";
import type { InstallOptions } from "./install-library.js";

/** The fastest of the conda tools on the PATH. */
export function findCondaTool(): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return ["micromamba", "mamba", "conda"].flatMap((name) => folders.map((folder) => join(folder, name))).find(isFile);
}

/** Makes `folder` an environment with conda-forge's libtensorflow. */
export async function installWithConda(tool: string, folder: string, options: InstallOptions): Promise<void> {
  const { gpu, onProgress, signal } = options;
  signal?.throwIfAborted();
  const name = basename(tool);
  const spec = `libtensorflow=${LIBRARY_VERSION}=${gpu ? "cuda" : "cpu"}*`;
  onProgress?.({ message: `Installing ${spec} from conda-forge with ${name}` });
  const child = spawn(tool, ["create", "--yes", "--prefix", folder, "--override-channels", "-c", "conda-forge", spec], {
    stdio: ["ignore", "pipe", "pipe"],
    // The folder is about to be renamed, so it does not belong in conda's list of environments.
    env: { ...process.env, CONDA_REGISTER_ENVS: "false" },
  });
  const stop = (): void => void child.kill("SIGKILL");
  signal?.addEventListener("abort", stop);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output = (output + stripVTControlCharacters(text)).slice(-2000);
      if (/^(Linking |Executing transaction)/m.test(text)) onProgress?.({ message: "Linking packages" });
      else if (/^(Transaction starting|Downloading)/m.test(text)) onProgress?.({ message: "Fetching packages" });
    });
  }
  const outcome = await new Promise<string | undefined>((resolve) => {
    child.on("error", ({ message }) => resolve(message));
    child.on("close", (code, killer) => resolve(code === 0 ? undefined : (killer ?? `exit code ${code}`)));
    // The tool's own children may keep its pipes open.
    child.on("exit", () => signal?.aborted && resolve("interrupted"));
  });
  signal?.removeEventListener("abort", stop);
  child.stdout.destroy();
  child.stderr.destroy();
  if (outcome === undefined) return;
  const driver = gpu
    ? " The GPU build needs an NVIDIA driver; on a login node without one, set CONDA_OVERRIDE_CUDA=12.6."
    : "";
  throw new EngineError(
    `${name} could not install ${spec} (${outcome}). It ended with:\n${output.trim()}\n` +
      `Run \`npx treadle setup\` again, or add \`--from archive\` to use TensorFlow's own download.${driver}`,
  );
}
