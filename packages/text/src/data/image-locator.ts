import { statSync } from "node:fs";
import { basename, dirname, extname, relative, resolve } from "node:path";
import { listImages } from "treadle/media";

/** Gives the images that a written name could mean: none, one, or the first two. */
export type Locator = (name: string) => Promise<readonly string[]>;

/** Finds an image by its path; failing that, in any subfolder, letter case or (if it names none) format. */
export function imageLocator(searched: readonly string[]): Locator {
  const folders = [...new Set(searched.map((folder) => resolve(folder)))];
  const indices = new Map<string, Map<string, string[]>>();
  return async (written) => {
    const name = written.replaceAll("\\", "/");
    if (name === "" || name.includes("\0")) return [];
    const direct = folders.map((folder) => resolve(folder, name)).find(isFile);
    if (direct) return [direct];
    const parts = fold(name).split("/");
    for (const folder of folders) {
      const index = indices.get(folder) ?? (await indexImages(folder));
      indices.set(folder, index);
      let found = index.get(parts[parts.length - 1]) ?? [];
      // Among namesakes, the folders in the written path decide.
      for (let depth = 2; depth <= parts.length && found.length > 1; depth++) {
        const folderAt = (path: string): string | undefined => fold(relative(folder, path)).split(/[\\/]/).at(-depth);
        const closer = found.filter((path) => folderAt(path) === parts.at(-depth));
        if (closer.length > 0) found = closer;
      }
      // A path into a folder that is here means that folder: its namesake elsewhere is another picture.
      const parent = resolve(folder, dirname(name));
      if (parts.length > 1 && parent !== folder && isFolder(parent))
        found = found.filter((path) => dirname(path) === parent);
      if (found.length > 0) return found.slice(0, 2);
    }
    return [];
  };
}

/** A name as file systems that ignore letter case compare it. */
export const fold = (name: string): string => name.normalize("NFC").toLowerCase();

async function indexImages(folder: string): Promise<Map<string, string[]>> {
  const index = new Map<string, string[]>();
  for (const path of await listImages(folder, { recursive: true })) {
    for (const key of [basename(path), basename(path, extname(path))].map(fold)) {
      index.get(key)?.push(path) ?? index.set(key, [path]);
    }
  }
  return index;
}

function kindOf(path: string): ReturnType<typeof statSync> {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export const isFile = (path: string): boolean => kindOf(path)?.isFile() ?? false;
export const isFolder = (path: string): boolean => kindOf(path)?.isDirectory() ?? false;
