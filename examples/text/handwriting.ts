import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigError, createRng, randomInteger } from "treadle";
import { createImage, cropImage, pasteImage, readImage, writeImage } from "treadle/media";

const CELL = 20;

/**
 * Writes a folder such as a user might have, from OpenCV's `digits.png`: five rows of a hundred cells for each digit.
 * Strings of 3 to 8 digits take theirs from the first 80 columns for training, and from the last 20 for the test.
 */
export async function writeHandwriting(sheetFile: string, folder: string, scale: number): Promise<void> {
  if (!existsSync(sheetFile))
    throw new ConfigError(`--digits: ${sheetFile} does not exist. It is in Debian's opencv-doc.`);
  const sheet = await readImage(sheetFile, { channels: 1 });
  if (sheet.shape[0] !== 50 * CELL || sheet.shape[1] !== 100 * CELL) {
    throw new ConfigError(`--digits: expected 2000 by 1000 pixels; got ${sheet.shape[1]} by ${sheet.shape[0]}.`);
  }
  const splits = [
    { name: "train", count: 4000, from: 0, to: 80 },
    { name: "test", count: 1000, from: 80, to: 100 },
  ];
  for (const { name, count, from, to } of splits) {
    const rng = createRng("handwriting", name);
    const rows = ["image\tlabel"];
    for (let index = 0; index < Math.max(10, count * Math.min(1, scale)); index++) {
      const digits = Array.from({ length: randomInteger(rng, 3, 9) }, () => randomInteger(rng, 0, 10));
      const image = createImage({ width: CELL * digits.length, height: CELL, channels: 1 });
      for (const [at, digit] of digits.entries()) {
        const [row, column] = [5 * digit + randomInteger(rng, 0, 5), randomInteger(rng, from, to)];
        const cell = cropImage(sheet, { left: CELL * column, top: CELL * row, width: CELL, height: CELL });
        pasteImage(image, cell, { left: CELL * at, top: 0 });
      }
      await writeImage(join(folder, name, `${index}.png`), image);
      rows.push(`${index}.png\t${digits.join("")}`);
    }
    writeFileSync(join(folder, name, "labels.tsv"), `${rows.join("\n")}\n`);
  }
}
