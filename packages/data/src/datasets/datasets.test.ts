import { copyFileSync, mkdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { scratchDir } from "../../../../test/support/scratch.js";
import { checkSameNames } from "../check-same-names.js";
import {
  arrayDataset,
  COLLATES,
  compose,
  createRng,
  csvDataset,
  imageFolder,
  openDataset,
  readIdx,
  readImageSample,
  readJson,
  readNpy,
  readTable,
  readText,
  repeat,
  subset,
  withTransforms,
  writeNpy,
} from "../index.js";

const context = (key = 0) => ({ rng: createRng(key), epoch: 0 });
const samplesOf = (dataset) => Array.from({ length: dataset.length }, (_, index) => dataset.get(index, context(index)));

function saved(content, name = "file") {
  const path = join(scratchDir(), name);
  writeFileSync(path, content);
  return path;
}

describe("CSV", () => {
  const rows = (content, options) =>
    samplesOf(csvDataset({ path: saved(content), label: "kind", ...options })).map(({ x, y }) => [...x, y]);
  const clean = "size,unit price,kind\n1.5,1200,dog\n-2,0.25,cat\n3,4,dog\n";

  test.each([
    ["plain", clean],
    ["BOM and CRLF", `\uFEFF${clean.replaceAll("\n", "\r\n")}`],
    ["UTF-16 with tabs", Buffer.from(`\uFEFF${clean.replaceAll(",", "\t")}`, "utf16le")],
    ["semicolons and decimal commas", "size;unit price;kind\n1,5;1.200,00 €;dog\n−2;25%;cat\n3;4;dog"],
    ["Excel's sep line", `sep=|\n${clean.replaceAll(",", "|")}`],
    [
      "titles, notes and empty rows",
      "Pets,,,\nSaved,2024,,\n,,,\nsize,unit price,Kind ,\n1.5,1200,dog,\n\n-2,.25,cat,\n3,4,DOG,\n,,,\nSource: us,,,",
    ],
    ["quotes and row numbers", ',"size", "unit price","kind"\n0,1.5,"$1,200.00","dog"\n1,(2),0.25,cat\n2,3,4,dog'],
    ["a repeated header", clean.replace("3,4", "size,unit price,kind\n3,4")],
  ])("%s", (_, content) => {
    expect(rows(content)).toEqual([
      [1.5, 1200, 1],
      [-2, 0.25, 0],
      [3, 4, 1],
    ]);
  });

  test.each([
    ["a;kind\n1,234;x\n2;y", /line 2, column "a": "1,234" may be 1234 or 1.234. Set decimal/],
    ["a;kind\n1.5;x\n2,5;y", /line 3, column "a": .*decimal mark/],
    ['a,kind\n1,"x\ny"\n,y', /line 4, column "a": expected a number; got "".*missing/],
    ["a,kind\n1,x\n2,5,y\n3,x", /line 3: expected 2 cells; got 3/],
    ['a,kind\n1,x\n2,"y\n3,x', /line 3: a quote is opened/],
    ["a,kinds\n1,x", /no column is named "kind". Did you mean "kinds"/],
    ["id,kind\nab,x", /the column "id" holds text.*ignore/],
    ["a,a,kind\n1,2,x", /two columns are named "a"/],
    ["a,kind\n1,x\n2,y\n3,Total", /line 4: "Total" looks like a summary/],
    ["PK\x03\x04\0\0\x08", /save it as CSV/],
  ])("%j is refused", (content, message) => {
    expect(() => rows(content)).toThrow(message);
  });

  test("options settle what a file leaves open", () => {
    expect(rows("a;kind\n1,250;x\nNA;y", { decimal: ",", missing: -1, classes: ["y", "x"] })).toEqual([
      [1.25, 1],
      [-1, 0],
    ]);
    expect(rows("1,2,3\n4,5,6", { header: false, label: "3", ignore: ["1"] })).toEqual([
      [2, 3],
      [5, 6],
    ]);
    expect([...readTable(saved("a\n1,5\n2,5\n")).numbers("a")]).toEqual([1.5, 2.5]);
  });

  test("validation data with other classes or another order of columns is refused", () => {
    const open = (content) => withTransforms(csvDataset({ path: saved(content), label: "kind" }), [(sample) => sample]);
    const check = (content) => () => checkSameNames(open(clean), open(content), "data.val");
    expect(check("Size,unit_price,kind\n1,2,Cat")).not.toThrow();
    expect(check("size,unit price,kind\n1,2,dog")).toThrow(/number 0 of its classes is "dog", but "cat"/);
    expect(check("unit price,size,kind\n1,2,cat")).toThrow(/its features/);
  });

  test("any cells come back from quotes, with any delimiter", () => {
    const path = saved("");
    const cell = fc.string({ unit: fc.constantFrom(...'a1 ,;"\n\t') }).map((text) => `x${text}x`);
    const table = fc.array(fc.tuple(cell, cell), { minLength: 1 });
    const property = fc.property(table, fc.constantFrom(",", ";", "\t"), (cells, delimiter) => {
      const lines = [["a", "b"], ...cells].map((row) =>
        row.map((text) => `"${text.replaceAll('"', '""')}"`).join(delimiter),
      );
      writeFileSync(path, lines.join("\r\n"));
      expect(readTable(path).rows.map((row) => row.cells)).toEqual(cells);
    });
    fc.assert(property, { seed: 1 });
  });
});

test("text and JSON: encodings, limits and the line of an error", () => {
  expect(readJson(saved(Buffer.from('\uFEFF{"a": "[é"}\r\n', "utf16le")))).toEqual({ a: "[é" });
  expect(() => readJson(saved('{\n"a": [1,\n2,\n],\n"b": 1}'))).toThrow(/line 4: not valid JSON/);
  expect(() => readJson(saved("{\n'a': 1}"))).toThrow(/line 2/);
  expect(readJson(saved("[".repeat(128) + "]".repeat(128)))).toHaveLength(1);
  expect(() => readJson(saved("[".repeat(129)))).toThrow(/more than 128 deep/);
  const huge = saved("");
  truncateSync(huge, 2 ** 28 + 1);
  expect(() => readText(huge)).toThrow(/over the limit of 268435456/);
  expect(() => readTable(huge)).toThrow(/over the limit of 268435456/);
  expect(() => readJson(saved("[1, 2]"), { maxBytes: 5 })).toThrow(/over the limit of 5/);
  truncateSync(huge, 2 ** 31);
  for (const read of [readNpy, readIdx]) expect(() => read(huge)).toThrow(/over the limit of 2147483647/);
  expect(() => readText(scratchDir())).toThrow(/it is a folder/);
});

describe("npy", () => {
  const oracle = JSON.parse(readFileSync(new URL("../../../../test/oracles/npy.json", import.meta.url), "utf8"));

  test.each(oracle)("NumPy's $name", ({ file, shape, values, writable }) => {
    const bytes = Buffer.from(file, "base64");
    const path = saved(bytes);
    const array = readNpy(path);
    expect([array.shape, [...array.data]]).toEqual([shape, values]);
    if (!writable) return;
    writeNpy(path, array);
    expect(readFileSync(path)).toEqual(bytes);
  });

  test("damage is refused", () => {
    const bytes = Buffer.from(oracle[0].file, "base64");
    expect(() => readNpy(saved(bytes.subarray(0, -1)))).toThrow(/cut short/);
    expect(() => readNpy(saved(Buffer.from(bytes).fill(255, 8, 10)))).toThrow(/header is over the limit/);
  });
});

test("IDX, plain or gzipped", async () => {
  const idx = (shape, ...body) =>
    Buffer.from([0, 0, 8, shape.length, ...shape.flatMap((size) => [0, 0, 0, size]), ...body]);
  const [images, labels] = [saved(gzipSync(idx([2, 1, 2], 0, 255, 51, 0))), saved(idx([2], 7, 9))];
  const [, second] = samplesOf(await openDataset({ type: "Idx", images, labels }));
  expect(second).toEqual({ x: { data: Float32Array.of(0.2, 0), shape: [1, 2, 1] }, y: 9 });
  await expect(openDataset({ type: "Idx", images: labels, labels: images })).rejects.toThrow(/swapped/);
  expect([...readIdx(saved(Buffer.from([0, 0, 11, 1, 0, 0, 0, 1, 255, 254]))).data]).toEqual([-2]);
  expect(() => readIdx(saved(idx([3], 1)))).toThrow(/cut short/);
  expect(() => readIdx(saved(gzipSync(idx([255, 255, 255, 255]))))).toThrow(/over the limit/);
  expect(() => readIdx(saved(gzipSync(Buffer.concat([idx([1]), Buffer.alloc(1e6)]))))).toThrow(/more than its header/);
});

test("an image folder reads every kind of image alike, and passes over stray files", async () => {
  const root = scratchDir();
  const at = (...names) => join(root, ...names);
  for (const folder of ["b/deep", "a", ".cache", "__MACOSX"]) mkdirSync(at(folder), { recursive: true });
  const plain = (background, channels = 3) => sharp({ create: { width: 16, height: 16, channels, background } });
  await plain("#808080").toColourspace("b-w").toFile(at("a", "1-grey.png"));
  await plain("#808080").toColourspace("grey16").toFile(at("a", "2-grey16.png"));
  await plain("#808080").toColourspace("rgb16").toFile(at("a", "3-rgb16.tiff"));
  await plain("#0000007f", 4).toFile(at("a", "4-alpha.png"));
  await plain("#0000007f", 4).toColourspace("b-w").toFile(at("a", "5-grey-alpha.png"));
  await plain("#0000007f", 4).toColourspace("rgb16").toFile(at("a", "6-alpha16.png"));
  // Red on the left as stored, which is on top once it is turned a quarter clockwise.
  const sideways = plain("red").extend({ right: 16, background: "blue" }).withMetadata({ orientation: 6 });
  await sideways.jpeg().toFile(at("b", "deep", "PHOTO.JPG"));
  for (const stray of ["a/._1.png", "a/Thumbs.db", "a/notes.txt", "README.md", ".cache/x.png"])
    writeFileSync(at(stray), "?");
  symlinkSync(at("b"), at("b", "loop"));

  for (const channels of [1, 3]) {
    for (const { x, y } of (await Promise.all(samplesOf(imageFolder({ root, channels, size: [2, 3] })))).slice(0, 6)) {
      expect([x.shape, y]).toEqual([[2, 3, channels], 0]);
      for (const value of x.data) expect(Math.abs(value - 128 / 255)).toBeLessThan(0.005);
    }
  }
  const folder = imageFolder({ root });
  const { x, y } = await folder.get(6, context());
  expect([folder.classes, folder.length, x.shape, y]).toEqual([["a", "b"], 7, [32, 16, 3], 1]);
  expect([...x.data.slice(0, 3), ...x.data.slice(-3)].map(Math.round)).toEqual([1, 0, 0, 0, 0, 1]);
  for (const source of [folder.files[6], readFileSync(folder.files[6])]) {
    expect(await readImageSample(source, { size: 5 })).toEqual((await imageFolder({ root, size: 5 }).get(6)).x);
  }
  // A JPEG's height and width follow its start-of-frame marker.
  const vast = await plain("red").jpeg().toBuffer();
  vast.writeUInt32BE((8193 << 16) + 16384, vast.indexOf("ffc0", 0, "hex") + 5);
  await expect(readImageSample(vast)).rejects.toThrow(/exceeds pixel limit/);

  expect(() => imageFolder({ root: at("a") })).toThrow(/no images in folders of classes/);
  expect(() => imageFolder({ root, classes: ["a"] })).toThrow(/the folder "b"/);
  copyFileSync(at("README.md"), at("a", "0.png"));
  await expect(imageFolder({ root }).get(0, context())).rejects.toThrow(/0.png cannot be read as an image/);
});

test("arrays, repeat and subset", () => {
  const x = { data: Float32Array.from({ length: 20 }, (_, at) => at), shape: [10, 2] };
  const dataset = arrayDataset({ x, id: Int32Array.from({ length: 10 }, (_, at) => at) });
  const ids = (each) => samplesOf(each).map(({ id }) => id);
  expect(dataset.get(1)).toEqual({ x: { data: Float32Array.of(2, 3), shape: [2] }, id: 1 });
  expect(ids(repeat(subset(dataset, { indices: [7, 2] }), 2))).toEqual([7, 2, 7, 2]);
  expect(ids(subset(dataset, { start: 8, end: 99 }))).toEqual([8, 9]);
  const split = [
    [0, 0.75],
    [0.75, 1],
  ].flatMap((fraction) => ids(subset(dataset, { fraction, shuffleSeed: 0 })));
  expect(split).not.toEqual(ids(dataset));
  expect(split.sort()).toEqual(ids(dataset));
  expect(() => subset(dataset, { indices: [10] })).toThrow(/has 10 samples; got 10/);
  expect(() => arrayDataset({ x: x.data, y: [1] })).toThrow(/"x" has 20 samples, but "y" has 1/);
});

describe("transforms", () => {
  const image = { data: Int32Array.of(1, 2, 3, 4, 5, 6, 7, 8), shape: [2, 2, 2] };
  test.each([
    [{ type: "RandomHorizontalFlip", p: 1 }, [3, 4, 1, 2, 7, 8, 5, 6]],
    [{ type: "RandomVerticalFlip", p: 1 }, [5, 6, 7, 8, 1, 2, 3, 4]],
    [{ type: "Normalize", mean: [1, 2], std: 2 }, [0, 0, 1, 1, 2, 2, 3, 3]],
    [{ type: "CenterCrop", size: [1, 4], fill: 9 }, [9, 9, 1, 2, 3, 4, 9, 9]],
    [{ type: "RandomApply", p: 0, transforms: [{ type: "CenterCrop", size: 1 }] }, [1, 2, 3, 4, 5, 6, 7, 8]],
  ])("$type", (config, expected) => {
    expect([...compose([config])({ x: image }, context()).x.data]).toEqual(expected);
  });

  test("a random crop reaches every place, and cuts all its fields alike", () => {
    const crop = compose([{ type: "RandomCrop", size: 2, padding: 1, fields: ["x", "mask"] }]);
    const results = Array.from({ length: 200 }, (_, key) => crop({ x: image, mask: image }, context(key)));
    expect(new Set(results.map(({ x }) => x.data.join())).size).toBe(9);
    for (const { x, mask } of results) expect(mask).toEqual(x);
  });

  test("they run in order, sync or async, and leave the stored sample alone", async () => {
    const stored = [{ n: 1 }];
    const steps = [async (sample) => Object.assign(sample, { n: sample.n + 1 }), ({ n }) => ({ n: n * 10 })];
    expect([await withTransforms(stored, steps).get(0, context()), stored]).toEqual([{ n: 20 }, [{ n: 1 }]]);
  });

  test("Pad", () => {
    const pad = COLLATES.build({ type: "Pad", fields: ["t"], value: -1, multipleOf: 2 });
    expect(pad([{ t: Int32Array.of(1) }, { t: Int32Array.of(2, 3, 4) }], context())).toEqual({
      t: { data: Int32Array.of(1, -1, -1, -1, 2, 3, 4, -1), shape: [2, 4] },
      tLength: { data: Int32Array.of(1, 3), shape: [2] },
    });
  });
});
