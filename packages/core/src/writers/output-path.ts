import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, resolve } from "node:path";
import type { WriterContext } from "../storage/writer.js";

/** Where a writer's `path` lies: inside the run folder, unless it is absolute. With neither there is no place. */
export function outputPath(writer: string, path: string, { runDir, logger }: WriterContext): string | undefined {
  if (runDir !== undefined || isAbsolute(path)) return resolve(runDir ?? "", path);
  logger.warn(`The ${writer} writer writes nothing, since there is no runDir. Set one, or give it an absolute path.`);
  return undefined;
}

/** Replaces a file so that a kill leaves the old one or the new one. */
export function replaceFile(path: string, content: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.tmp`, content);
  renameSync(`${path}.tmp`, path);
}
