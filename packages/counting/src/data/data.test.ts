import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { createRng } from "treadle/data";
import { createImage, writeImage } from "treadle/media";
import { describe, expect, test } from "vitest";
import oracle from "../../../../test/oracles/counting.json";
import { scratchDir } from "../../../../test/support/scratch.js";
import { corners, fscFolder, sum } from "../../test/folders.js";
import { densityMap } from "./density-map.js";
import { fsc147Dataset, fsc147Images } from "./fsc147-dataset.js";
import { mosaic } from "./mosaic.js";
import { readFsc147 } from "./read-fsc147.js";
import { writeZeroShotAnnotations } from "./zero-shot-annotations.js";

const draw = (dataset, seed, index = 0) => dataset.get(index, { rng: createRng(seed), epoch: 0 });
const lattice = (count, step) =>
  Array.from({ length: count ** 2 }, (_, at) => [at % count, Math.floor(at / count)].map((i) => step * i + step / 2));
const pixel = ({ data, shape }, x, y) => data[(y * shape[1] + x) * shape[2]];

describe("density maps", () => {
  test.each(oracle.targets)("agree with SciPy at sigma $sigma", ({ sigma, radius, map }) => {
    const { data } = densityMap(oracle.points, { height: 6, width: 11, sigma, radius });
    for (const [at, value] of map.entries()) expect(data[at]).toBeCloseTo(value, 3);
  });

  test("keep their mass at borders, outside, where points coincide, and in maps smaller than the Gaussian", () => {
    const place = fc.oneof(fc.constantFrom(0, -0.5, 39, 40), fc.double({ min: -3, max: 45, noNaN: true }));
    const side = fc.integer({ min: 1, max: 40 });
    const sigma = fc.constantFrom(0, 0.3, 1, 4, 9);
    const property = fc.property(
      fc.array(fc.tuple(place, place)),
      side,
      side,
      sigma,
      (points, height, width, sigma) => {
        const { data } = densityMap([...points, ...points], { height, width, sigma });
        expect(sum(data) / 60).toBeCloseTo(2 * points.length, 2);
      },
    );
    fc.assert(property, { seed: 1 });
    expect(() => densityMap([[1, Number.NaN]], { height: 4, width: 4 })).toThrow("Expected a point");
  });
});

describe("the reader", () => {
  const scenes = [
    { name: "a.png", points: [[3.5, 4]], boxes: [[2, 1, 6, 5]] },
    { name: "two words.png", className: "red apples" },
  ];

  test("gives points, boxes as y1, x1, y2, x2, and classes", async () => {
    expect(readFsc147({ root: await fscFolder(scenes), split: "val" })).toMatchObject([
      { ...scenes[0], className: "sea shells" },
      { ...scenes[1], points: [], boxes: [] },
    ]);
  });

  test("reads files as people save them", async () => {
    const root = await fscFolder(scenes);
    const clean = readFsc147({ root, split: "val" });
    const save = (file, text) =>
      writeFileSync(join(root, file), Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"));
    const backwards = "[[5, 6], [5, 2], [1, 2], [1, 6]]";
    const first = `"a.png": {"points": [["3.5", "4"]],\n"box_examples_coordinates": [${backwards}]}`;
    save("annotation_FSC147_384.json", `{${first},\n"two words.png": {"points": []}}`);
    save("Train_Test_Val_FSC_147.json", '{"Val": ["a.png",\n"two words.png"]}');
    save(
      "ImageClasses_FSC147.txt",
      'image;class\n\n  A.PNG   Sea  shells \ta remark\n"two words.png";"red apples";;\n',
    );
    expect(readFsc147({ root, split: "val" })).toEqual(clean);
  });

  test("takes a box's corners in any order", async () => {
    const root = await fscFolder(scenes.slice(0, 1));
    const read = (order) => {
      const entry = { points: [], box_examples_coordinates: [order] };
      writeFileSync(join(root, "annotation_FSC147_384.json"), JSON.stringify({ "a.png": entry }));
      return readFsc147({ root, split: "val" })[0].boxes;
    };
    const orders = fc.shuffledSubarray(corners(scenes[0].boxes[0]), { minLength: 4 });
    for (const order of fc.sample(orders, { seed: 1, numRuns: 24 })) expect(read(order)).toEqual(scenes[0].boxes);
  });

  test("says which file and entry is wrong", async () => {
    const root = await fscFolder(scenes);
    const read = (split = "val") => readFsc147({ root, split });
    const annotate = (value) => writeFileSync(join(root, "annotation_FSC147_384.json"), JSON.stringify(value));
    expect(() => read("dev")).toThrow('no split "dev". It has train, val, test');
    annotate({ "a.png": { points: [[1, null]] } });
    expect(read).toThrow(/384.json: "a.png".points\[0\]\[1\]: expected/);
    annotate({ "a.png": { points: [] }, "../a.png": { points: [] } });
    expect(read).toThrow('no entry "two words.png"');
    writeFileSync(join(root, "Train_Test_Val_FSC_147.json"), '{"val": ["../a.png"], "test": ["a.png"], "train": []}');
    expect(read).toThrow("leads out of");
    expect(() => read("train")).toThrow("lists no images");
    rmSync(join(root, "images_384_VarV2/a.png"));
    expect(() => read("test")).toThrow("a.png does not exist");
    expect(() => readFsc147({ root: scratchDir(), split: "test" })).toThrow("writeZeroShotAnnotations");
  });

  test("reads an unlabelled folder once it has annotation files, and keeps labels added to them", async () => {
    const root = scratchDir();
    for (const name of ["b.PNG", 'a "x".jpg']) await writeImage(join(root, name), createImage({ width: 9, height: 5 }));
    for (const name of ["broken.png", "notes.txt"]) writeFileSync(join(root, name), "text");
    await writeZeroShotAnnotations(root);
    const names = await writeZeroShotAnnotations(root);
    expect(names).toEqual(['a "x".jpg', "b.PNG", "broken.png"]);
    expect(readFsc147({ root, split: "test" }).map(({ name }) => name)).toEqual(names);
    const file = join(root, "annotations.json");
    const written = JSON.parse(readFileSync(file, "utf8"));
    expect(written["b.PNG"]).toEqual({ H: 5, W: 9, box_examples_coordinates: [], points: [] });
    expect(written["broken.png"]).toMatchObject({ H: 960, W: 1280 });

    writeFileSync(file, JSON.stringify({ ...written, "b.PNG": { points: [[1, 1]] } }));
    await expect(writeZeroShotAnnotations(root)).rejects.toThrow("would be lost");
    expect(await writeZeroShotAnnotations(root, { force: true })).toEqual(names);
  });
});

describe("the dataset", () => {
  const scene = { name: "a.png", height: 64, width: 64, points: lattice(4, 16), boxes: [[6, 6, 10, 10]], dot: 5 };
  const sizes = { imageSize: 64, exemplarSize: 8 };

  test("resizes for validation, with exemplars from the boxes", async () => {
    const sample = await draw(fsc147Dataset({ root: await fscFolder([scene]), split: "val", imageSize: 32 }), 0);
    const expected = densityMap(lattice(4, 8), { height: 32, width: 32, sigma: 4, radius: 7 });
    expect(sample).toMatchObject({ name: "a.png", count: 16, shots: 1, mixed: false, density: expected });
    expect(sample.exemplars.shape).toEqual([3, 64, 64, 3]);
    expect(sample.exemplars.data[(32 * 64 + 32) * 3]).toBeGreaterThan(0.9);
    expect(sum(sample.exemplars.data.subarray(64 * 64 * 3))).toBe(0);
  });

  test("shows a small model the whole height of an image in training, as a test does", async () => {
    const root = await fscFolder([{ name: "a.png", height: 384, width: 384, points: lattice(4, 96) }]);
    expect((await draw(fsc147Dataset({ root, split: "train", ...sizes, augment: false }), 0)).count).toBe(16);
  });

  test.each([0, 1])("moves points with their objects (mosaic %i)", async (mosaic) => {
    const root = await fscFolder([{ ...scene, dot: 7 }]);
    const augment = { noise: 0, colorJitter: false, blur: false, mosaic };
    const dataset = fsc147Dataset({ root, split: "train", ...sizes, sigma: 0, augment });
    let seen = 0;
    for (let seed = 0; seed < 40; seed++) {
      const { image, density, count } = await draw(dataset, seed);
      expect(sum(density.data)).toBe(60 * count);
      // Where four tiles meet, each shows at about a quarter.
      for (const [at, value] of density.data.entries()) {
        if (value > 0) expect(image.data[3 * at]).toBeGreaterThan(mosaic ? 0.25 : 0.9);
      }
      seen += count;
    }
    expect(seen).toBeGreaterThan(200);
  });

  test("varies by its generator alone, within [0, 1], and leaves the exemplars unaugmented", async () => {
    const root = await fscFolder([{ ...scene, height: 30, width: 41 }]);
    const dataset = fsc147Dataset({ root, split: "train", ...sizes });
    const samples = await Promise.all([0, 1, 2, 3, 4, 5, 0].map((seed) => draw(dataset, seed)));
    expect(samples[6]).toEqual(samples[0]);
    expect(samples[1].image).not.toEqual(samples[0].image);
    const crops = await Promise.all(
      [0, 1].map((seed) => draw(fsc147Images({ root, split: "train", imageSize: 64 }), seed)),
    );
    expect(crops[1]).not.toEqual(crops[0]);
    for (const { exemplars } of samples) expect(exemplars).toEqual(samples[0].exemplars);
    for (const { image } of [...samples, ...crops]) {
      expect(image.shape).toEqual([64, 64, 3]);
      expect(image.data.every((value) => value >= 0 && value <= 1 + 1e-6)).toBe(true);
    }
  });

  test("counts only its own class in a mixed mosaic, and does not mix a crowded image", async () => {
    const root = await fscFolder([
      { ...scene, points: [], fill: "#0000ff" },
      { ...scene, name: "same.png", fill: "#ff0000", color: "#ff0000" },
      { ...scene, name: "other.png", className: "nuts", fill: "#00ff00", color: "#00ff00" },
      { ...scene, name: "crowd.png", className: "ants", points: lattice(9, 6), fill: "#00ff00", color: "#00ff00" },
    ]);
    const dataset = fsc147Dataset({ root, split: "train", ...sizes, sigma: 0, augment: { mosaic: 1 } });
    let counted = 0;
    for (let seed = 0; seed < 20; seed++) {
      const { image, density, mixed, count } = await draw(dataset, seed);
      expect(mixed).toBe(true);
      for (const [at, value] of density.data.entries()) if (value > 0) expect(image.data[3 * at]).toBeGreaterThan(0.25);
      counted += count;
    }
    expect(counted).toBeGreaterThan(20);
    expect((await draw(dataset, 0, 3)).mixed).toBe(false);
  });

  test.each([384, 47])("blends a mosaic's seams linearly, with weights that add to 1, at %i", async (size) => {
    const flat = (fill) => ({ image: createImage({ width: size, height: size, fill }), points: [] });
    const even = await mosaic({ own: flat(1) }, size, createRng(1));
    expect(even.image.data.every((value) => Math.abs(value - 1) < 1e-5)).toBe(true);
    const { image } = await mosaic({ own: flat(1), other: async () => flat(0) }, size, createRng(1));
    const edges = [0, size - 1].map((y) => Array.from({ length: size }, (_, x) => pixel(image, x, y)));
    const ramp = edges.flat().filter((value) => value > 1e-4 && value < 1 - 1e-4);
    expect(ramp.length).toBeGreaterThanOrEqual((20 * size) / 384 - 1);
    expect(ramp.length).toBeLessThanOrEqual((40 * size) / 384);
    expect(Math.abs(ramp[1] - ramp[0])).toBeCloseTo(1 / ramp.length, 4);
  });

  test("names the image whose box misses it", async () => {
    const root = await fscFolder([{ name: "a.png", boxes: [[20, 2, 23, 6]] }]);
    await expect(draw(fsc147Dataset({ root, split: "val" }), 0)).rejects.toThrow(/a.png: expected box 0 .* 16 high/);
  });
});
