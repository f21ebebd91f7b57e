import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { createRng, randomInteger, randomNormal } from "treadle/data";

/** Writes 1,000 made-up flats as a German spreadsheet saves them, and gives `path`. Prices have a noise of 10,000. */
export function writeSampleTable(path: string): string {
  const rng = createRng(0);
  const cell = (value: number): string => value.toLocaleString("de-DE", { maximumFractionDigits: 1 });
  const rows = Array.from({ length: 1000 }, () => {
    const [area, distance, built] = [30 + 120 * rng(), 20 * rng(), randomInteger(rng, 1900, 2020)];
    const price = area * (2000 + 4000 * Math.exp(-distance / 5) + 0.2 * (built - 1960) ** 2) + 1e4 * randomNormal(rng);
    return `${cell(area)};${cell(distance)};${built};${cell(Math.round(price))} €`;
  });
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `\ufeffArea (m²);To the centre (km);Built;Price\r\n${rows.join("\r\n")}\r\n`);
  return path;
}
