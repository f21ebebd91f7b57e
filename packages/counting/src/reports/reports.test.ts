import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createImage, readImageSize } from "treadle/media";
import { expect, test } from "vitest";
import { scratchDir } from "../../../../test/support/scratch.js";
import { boxMap, tileGrid } from "./pictures.js";
import { plotCounts, readCounts, smoothCounts } from "./plot-counts.js";

function results(run, content) {
  const folder = join(scratchDir(), run);
  mkdirSync(folder);
  writeFileSync(join(folder, "results.csv"), content);
  return join(folder, "results.csv");
}

const frames = (count) =>
  `time,name,prediction\n${Array.from({ length: count }, (_, at) => `${at + 1},f${100 + at}.png,${at % 7}\n`).join("")}`;

test("counts are sorted by name, from a clean file or a spreadsheet's", () => {
  expect(readCounts(results("a", "time,name,prediction\n1,b.png,2\n2,a.png,7\n3,'=c.png,1200\n"))).toEqual([
    1200, 7, 2,
  ]);
  const saved = "\ufeffResults\r\n\r\nTime;Name ;Prediction;\r\n1;b.png;2,0;\r\n;;;\r\n2;a.png;7,5;\r\n";
  expect(readCounts(results("b", Buffer.from(saved, "utf16le")))).toEqual([7.5, 2]);
  const gaps = 'name,prediction\n(file),\na.png,\nb.png,"1,234"\n';
  expect(readCounts(results("d", gaps), ".")).toEqual([Number.NaN, 1234]);
  expect(() => readCounts(results("c", "name,prediction\na,many\n"))).toThrow("line 2");
});

test("smoothing trims five rows at each end, and takes the trailing mean and sample deviation of 25", () => {
  const { x, y, band } = smoothCounts(Array.from({ length: 36 }, (_, at) => at + 1));
  expect([x, y]).toEqual([
    [30, 31],
    [18, 19],
  ]);
  // The sample variance of n consecutive numbers is n (n + 1) / 12.
  expect(band.high[0] - 18).toBeCloseTo(Math.sqrt((25 * 26) / 12), 12);
  expect(19 - band.low[1]).toBeCloseTo(Math.sqrt((25 * 26) / 12), 12);
});

test("plots have a line for each folder, and say when there is too little to smooth", async () => {
  const [files, folder] = [[results("<b>one", frames(60)), results("two", frames(35))], scratchDir()];
  const svg = await plotCounts(files, folder, { smooth: true, suffix: "../x", format: "svg" });
  expect(svg).toBe(join(folder, "counts_smooth__._x.svg"));
  for (const text of ["&lt;b&gt;one", "two", "Frame", "Count"])
    expect(readFileSync(svg, "utf8")).toContain(`>${text}<`);
  const png = await plotCounts(files[0], folder);
  expect([basename(png), await readImageSize(png)]).toEqual(["counts.png", { width: 4500, height: 1500 }]);
  await expect(plotCounts(results("c", frames(34)), folder, { smooth: true })).rejects.toThrow("needs 35 rows");
});

test("a box map outlines clamped boxes, corners included, in three channels", () => {
  const image = createImage({ width: 5, height: 4, channels: 1 });
  const boxes = [
    [-3, -1, 2, 2],
    [3, 4, 9, 9],
  ];
  const expected = [..."11100 10100 11100 00001".replaceAll(" ", "")].flatMap((on) => Array(3).fill(10 * on));
  expect(boxMap(image, boxes)).toEqual({ data: Float32Array.from(expected), shape: [4, 5, 3] });
  expect(boxMap(image, boxes, { external: true })).toEqual(createImage({ width: 5, height: 4 }));
});

test("nine maps make a grid in row-major order", () => {
  const maps = Array.from({ length: 9 }, (_, fill) => createImage({ width: 4, height: 2, channels: 1, fill }));
  expect([...tileGrid(maps, { height: 3, width: 3 }).data]).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8]);
  expect(() => tileGrid(maps.slice(1), { height: 3, width: 3 })).toThrow("Expected nine maps of one shape; got 8");
});
