import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { ConfigError } from "treadle/core";
import { readJson } from "treadle/data";
import { listImages, readImageSize } from "treadle/media";

/**
 * Writes `annotations.json` and `split.json` for a folder of unlabelled images, so that it reads as a "test" split, and
 * gives the images' names. Earlier files are replaced; one that someone has added points or boxes to needs `force`.
 */
export async function writeZeroShotAnnotations(folder: string, { force = false } = {}): Promise<string[]> {
  const names = (await listImages(folder)).map((path) => basename(path));
  if (names.length === 0) throw new ConfigError(`${folder}: it holds no PNG, JPEG, WebP, TIFF, GIF or AVIF image.`);
  const file = join(folder, "annotations.json");
  if (!force && holdsLabels(file)) {
    throw new ConfigError(`${file}: it holds points or boxes, which would be lost. Move it, or pass { force: true }.`);
  }
  const lines: string[] = [];
  for (const name of names) {
    const { height: H, width: W } = await readImageSize(join(folder, name)).catch(() => ({ height: 960, width: 1280 }));
    lines.push(`  ${JSON.stringify(name)}: ${JSON.stringify({ H, W, box_examples_coordinates: [], points: [] })}`);
  }
  await writeFile(file, `{\n${lines.join(",\n")}\n}\n`);
  await writeFile(join(folder, "split.json"), `${JSON.stringify({ test: names }, null, 2)}\n`);
  return names;
}

function holdsLabels(file: string): boolean {
  if (!existsSync(file)) return false;
  try {
    const entries = Object.values(readJson(file) as Record<string, Record<string, unknown[] | undefined> | null>);
    return entries.some((entry) => entry?.points?.length || entry?.box_examples_coordinates?.length);
  } catch {
    // What is not JSON is of no use to a reader as it stands.
    return false;
  }
}
