import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { type Image, readImage, resizeImage } from "treadle/media";

const TEXTURE_SIDE = 1024;

/** The file that a mesh names, as Windows would find it: with either slash and in any letter case, else beside the mesh. */
export function findCompanion(owner: string, named: string): string | undefined {
  const path = named.replace(/^"|"$/g, "").replaceAll("\\", "/");
  const isFile = (candidate: string): boolean => statSync(candidate, { throwIfNoEntry: false })?.isFile() ?? false;
  for (const candidate of [resolve(dirname(owner), path), resolve(dirname(owner), basename(path))]) {
    try {
      if (isFile(candidate)) return candidate;
      const wanted = basename(candidate).toLowerCase();
      const name = readdirSync(dirname(candidate)).find((each) => each.toLowerCase() === wanted);
      if (name && isFile(join(dirname(candidate), name))) return join(dirname(candidate), name);
    } catch {
      // A folder of the exporter's machine; the next candidate may exist.
    }
  }
  return undefined;
}

/** A texture, small enough to keep. One that cannot be read is a warning, since colour is only a hint for parts. */
export async function readTexture(source: string | Uint8Array, warnings: string[]): Promise<Image | undefined> {
  try {
    const image = await readImage(source);
    const [height, width] = image.shape.map((size) => Math.min(size, TEXTURE_SIDE));
    return height === image.shape[0] && width === image.shape[1] ? image : resizeImage(image, { width, height });
  } catch (error) {
    warnings.push(`A texture is left out. ${(error as Error).message}`);
    return undefined;
  }
}

/** The texture that `owner` names. */
export async function findTexture(owner: string, named: string, warnings: string[]): Promise<Image | undefined> {
  const path = findCompanion(owner, named);
  if (path) return readTexture(path, warnings);
  warnings.push(`The texture ${named}, named in ${owner}, was not found.`);
  return undefined;
}
