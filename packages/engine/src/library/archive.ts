import { createWriteStream } from "node:fs";
import { mkdir, open, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { EngineError } from "../engine-options.js";
import { LIBRARY_VERSION } from "./cache.js";
import { isFile } from "./find-library.js";
import type { InstallOptions } from "./install-library.js";

/** For a download, and for what it unpacks to. The GPU build is the largest, at well under half of this. */
const MAX_BYTES = 4 * 2 ** 30;
const STALL_MS = 60_000;

const BUILDS: Record<string, string> = {
  "cpu linux x64": "cpu-linux-x86_64.tar.gz",
  "gpu linux x64": "gpu-linux-x86_64.tar.gz",
  "cpu darwin arm64": "cpu-darwin-arm64.tar.gz",
  "cpu win32 x64": "cpu-windows-x86_64.zip",
};

/** TensorFlow's own archive for a system. */
export function archiveUrl(gpu: boolean, system = `${process.platform} ${process.arch}`): string {
  const build = BUILDS[`${gpu ? "gpu" : "cpu"} ${system}`];
  if (build) return `https://storage.googleapis.com/tensorflow/versions/${LIBRARY_VERSION}/libtensorflow-${build}`;
  throw new EngineError(
    `TensorFlow publishes no ${gpu ? "GPU" : "CPU"} library for ${system}. Install micromamba and try conda-forge's, ` +
      "set TREADLE_LIBTENSORFLOW to a build of your own, or stay on the wasm engine.",
  );
}

/** Unpacks the .tar.gz or .zip at `source`, a URL or a file, into `folder`. A download is kept beside `folder`. */
export async function installArchive(source: string, folder: string, options: InstallOptions): Promise<void> {
  const remote = /^https?:\/\//i.test(source);
  const file = remote ? `${folder}.download` : source;
  if (remote) await download(source, file, options);
  else if (!isFile(file)) throw new EngineError(`The archive ${source} is neither an http(s) URL nor a file.`);
  options.onProgress?.({ message: "Unpacking" });
  await mkdir(folder);
  try {
    await ((await isZip(file)) ? unzip(file, folder) : untar(file, folder));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOSPC") throw cause;
    const { message } = cause as Error;
    throw new EngineError(`${source} is not a sound archive: ${message}. Nothing was installed.`, { cause });
  }
}

async function download(url: string, file: string, { onProgress, signal }: InstallOptions): Promise<void> {
  const message = `Downloading ${url}`;
  onProgress?.({ message });
  const stalled = new AbortController();
  const timer = setTimeout(() => stalled.abort(new Error(`nothing came for ${STALL_MS / 1000} s`)), STALL_MS);
  try {
    const response = await fetch(url, { signal: AbortSignal.any([stalled.signal, ...(signal ? [signal] : [])]) });
    if (!response.ok || !response.body)
      throw new Error(`the server answered ${response.status} ${response.statusText}`);
    const totalBytes = Number(response.headers.get("content-length")) || undefined;
    const counted = async function* (): AsyncGenerator<Uint8Array> {
      let bytes = 0;
      for await (const chunk of response.body as unknown as AsyncIterable<Uint8Array>) {
        bytes += chunk.length;
        checkSize(Math.max(bytes, totalBytes ?? 0));
        timer.refresh();
        onProgress?.({ message, bytes, totalBytes });
        yield chunk;
      }
    };
    await pipeline(counted, createWriteStream(file));
  } catch (cause) {
    const error = cause as NodeJS.ErrnoException & { cause?: Error };
    if (error.code === "ENOSPC") throw cause;
    throw new EngineError(
      `The download of ${url} failed: ${error.cause?.message || error.message}. Run \`npx treadle setup\` again, or ` +
        "fetch the file some other way and pass it with `--archive FILE`.",
      { cause },
    );
  } finally {
    clearTimeout(timer);
    stalled.abort();
  }
}

async function isZip(file: string): Promise<boolean> {
  const handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(2), 0, 2, 0).finally(() => handle.close());
  return buffer.toString("latin1") === "PK";
}

async function untar(file: string, folder: string): Promise<void> {
  const { extract } = await import("tar");
  let bytes = 0;
  // Synchronous, so that no write is still under way when a failure has the folder removed.
  extract({
    file,
    cwd: folder,
    sync: true,
    strict: true,
    preserveOwner: false,
    filter(path, entry) {
      checkInside(path);
      if ("linkpath" in entry && entry.linkpath) checkInside(entry.linkpath);
      bytes += entry.size;
      checkSize(bytes);
      return true;
    },
  });
}

async function unzip(file: string, folder: string): Promise<void> {
  const { unzipSync } = await import("fflate");
  let bytes = 0;
  const files = unzipSync(await readFile(file), {
    filter({ name, originalSize }) {
      checkInside(name);
      bytes += originalSize;
      checkSize(bytes);
      return !name.endsWith("/");
    },
  });
  for (const [name, contents] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), contents);
  }
}

function checkInside(path: string): void {
  if (/^([/\\]|[a-z]:)/i.test(path) || path.split(/[/\\]/).includes("..")) {
    throw new Error(`${JSON.stringify(path)} would lie outside the folder`);
  }
}

function checkSize(bytes: number): void {
  if (bytes > MAX_BYTES) throw new Error(`it is larger than the limit of ${MAX_BYTES / 2 ** 30} GiB`);
}
