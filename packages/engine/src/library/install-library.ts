import { mkdir, mkdtemp, readdir, rename, rm, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { EngineError } from "../engine-options.js";
import { archiveUrl, installArchive } from "./archive.js";
import { cacheFolder, installFolder } from "./cache.js";
import { findCondaTool, installWithConda } from "./conda.js";
import { libraryIn } from "./find-library.js";

/** What an installation is doing. `bytes` come during a download, with `totalBytes` if the server says. */
export interface InstallProgress {
  message: string;
  bytes?: number;
  totalBytes?: number;
}

/** The options of `installLibrary`. */
export interface InstallOptions {
  /** The build for NVIDIA GPUs. Default false. */
  gpu?: boolean;
  /** Default: conda-forge when micromamba, mamba or conda is on the PATH, else TensorFlow's own archive. */
  from?: "conda" | "archive";
  /** A URL or a file to take in place of TensorFlow's own archive. It implies `from: "archive"`. */
  archive?: string;
  /** Install again over a copy in the cache, which stays usable until the new one is whole. */
  force?: boolean;
  onProgress?(progress: InstallProgress): void;
  signal?: AbortSignal;
}

const STALE_AFTER_MS = 24 * 3600 * 1000;

/**
 * Puts libtensorflow in Treadle's per-user cache, where the native engine finds it, and gives the library's path.
 * It reaches the network, unless the library is there already. Interrupted or concurrent calls harm nothing.
 */
export async function installLibrary(options: InstallOptions = {}): Promise<{ path: string; alreadyThere: boolean }> {
  const { gpu = false, force = false, signal } = options;
  const target = installFolder(gpu);
  await removeLeftovers();
  const present = libraryIn(target);
  if (present && !force) return { path: present, alreadyThere: true };
  const install = chooseInstaller(options);

  let staging: string | undefined;
  try {
    await mkdir(cacheFolder(), { recursive: true });
    staging = await mkdtemp(join(cacheFolder(), `${stagingPrefix()}${process.pid}-`));
    const fresh = join(staging, "new");
    await install(fresh);
    signal?.throwIfAborted();
    if (!libraryIn(fresh))
      throw new EngineError("What was fetched holds no libtensorflow for this system in its lib folder.");
    return { path: await publish(fresh, target, force), alreadyThere: false };
  } catch (cause) {
    signal?.throwIfAborted();
    if (cause instanceof EngineError) throw cause;
    throw new EngineError(
      `Cannot install into ${cacheFolder()}: ${(cause as Error).message}. Set TREADLE_CACHE_DIR to a folder that ` +
        "can be written and has 2 GB free.",
      { cause },
    );
  } finally {
    if (staging) await remove(staging);
  }
}

function chooseInstaller(options: InstallOptions): (folder: string) => Promise<void> {
  const { from, archive, gpu = false } = options;
  if (from === "conda" && archive) throw new EngineError("Give either an archive or conda as the source, not both.");
  // conda-forge has no libtensorflow for Windows.
  const tool = from === "archive" || archive || process.platform === "win32" ? undefined : findCondaTool();
  if (tool) return (folder) => installWithConda(tool, folder, options);
  if (from === "conda") {
    throw new EngineError("None of micromamba, mamba and conda is on the PATH. Install one, or use `--from archive`.");
  }
  const source = archive ?? archiveUrl(gpu);
  return (folder) => installArchive(source, folder, options);
}

async function publish(fresh: string, target: string, force: boolean): Promise<string> {
  const moveIn = (): Promise<void> => rename(fresh, target);
  try {
    await moveIn().catch(async () => {
      if (!force && libraryIn(target)) return;
      await rename(target, `${fresh}-replaced`);
      await moveIn();
    });
  } catch (error) {
    // If another process got there first, its copy is as good.
    if (force || !libraryIn(target)) throw error;
  }
  return libraryIn(target) as string;
}

function stagingPrefix(): string {
  return `partial-${hostname().replace(/\W/g, "_")}-`;
}

/** Clears away after installations that were killed. A home folder may be shared, so other hosts' get a day. */
async function removeLeftovers(): Promise<void> {
  for (const name of await readdir(cacheFolder()).catch(() => [])) {
    const owner = /^(partial-\w*-)(\d+)-\w{6}$/.exec(name);
    if (!owner) continue;
    const path = join(cacheFolder(), name);
    const age = Date.now() - ((await stat(path).catch(() => undefined))?.mtimeMs ?? 0);
    if (age > STALE_AFTER_MS || (owner[1] === stagingPrefix() && !isRunning(Number(owner[2])))) await remove(path);
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** What cannot be removed now is left for the next run. */
function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch(() => undefined);
}
