import { randomBytes } from "node:crypto";
import { closeSync, fsync, openSync, renameSync, writev } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "./checkpoint-error.js";

const syncToDisk = promisify(fsync);
const writeBuffers = promisify(writev);

/** One system call moves less than 2 GiB. */
export const MAX_TRANSFER_BYTES = 2 ** 30;

/** What the name of an unfinished file ends with. */
export const TEMPORARY_SUFFIX = /\.[0-9a-f]{8}\.tmp$/;

function temporaryName(path: string): string {
  return `${path}.${randomBytes(4).toString("hex")}.tmp`;
}

/**
 * Makes `path` appear whole or not at all, also across a power cut: temporary file, fsync, rename, fsync of the folder.
 *
 * A training loop turns the event loop rarely, and each `await` here costs one turn. So calls that return at once are
 * synchronous, and only those that wait for the disk go to the thread pool.
 */
export async function writeAtomically(
  path: string,
  fill: (fd: number, temporary: string) => Promise<void>,
): Promise<void> {
  const temporary = temporaryName(path);
  const fd = openSync(temporary, "wx+");
  try {
    try {
      await fill(fd, temporary);
      await syncToDisk(fd);
    } finally {
      closeSync(fd);
    }
    renameSync(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  await syncFolder(dirname(path));
}

export function writeTextAtomically(path: string, text: string): Promise<void> {
  return writeAtomically(path, (fd) => writeChunks(fd, [Buffer.from(text)], 0));
}

/** Writes `chunks` end to end from `position`, without joining them, in as few calls as the system allows. */
export async function writeChunks(fd: number, chunks: readonly Uint8Array[], position: number): Promise<void> {
  for (let done = 0; ; ) {
    const batch = slice(chunks, done, done + MAX_TRANSFER_BYTES);
    if (batch.length === 0) return;
    // A nearly full disk takes part of a batch without complaint. The next call reports the error.
    const { bytesWritten } = await writeBuffers(fd, batch, position + done);
    if (bytesWritten === 0) throw new Error("the file system accepts no more bytes");
    done += bytesWritten;
  }
}

function slice(chunks: readonly Uint8Array[], from: number, to: number): Uint8Array[] {
  const parts: Uint8Array[] = [];
  let start = 0;
  for (const chunk of chunks) {
    const part = chunk.subarray(Math.max(0, from - start), Math.max(0, to - start));
    if (part.length > 0) parts.push(part);
    start += chunk.length;
  }
  return parts;
}

async function syncFolder(folder: string): Promise<void> {
  let fd: number | undefined;
  try {
    fd = openSync(folder, "r");
    await syncToDisk(fd);
  } catch (error) {
    // Windows and some network file systems cannot sync a folder.
    if (!["EISDIR", "EPERM", "EACCES", "EINVAL", "ENOTSUP", "EBADF"].includes(codeOf(error) ?? "")) throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
