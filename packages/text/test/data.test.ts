import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import fc from "fast-check";
import { createRng } from "treadle/data";
import { createImage, encodeImage } from "treadle/media";
import { CharsetMapper, installedFonts, readLabels, renderedWords, textPairs, wordImages } from "treadle/text";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { needs } from "../../../test/support/needs.js";
import { scratchDir } from "../../../test/support/scratch.js";
import { buildAtlas } from "../src/data/glyph-atlas.js";
import { mutateSpelling } from "../src/data/spelling-mutation.js";

const fonts = await installedFonts();
const context = (seed = 0) => ({ rng: createRng(seed), epoch: 0 });
const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");
const png = await encodeImage(createImage({ width: 30, height: 10, fill: [1, 0, 0.4] }));

/** A folder of files; a list of names stands for images. */
function folder(files, images = ["a.png", "b.png"]) {
  const root = scratchDir();
  for (const [name, content] of [...images.map((image) => [image, png]), ...Object.entries(files)]) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

function warnings() {
  const spy = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([message]) => message).join("\n");
}

describe("CharsetMapper", () => {
  const fromFile = (content) => new CharsetMapper({ charset: join(folder({ "set.txt": content }, []), "set.txt") });

  test("the 36 and 62 sets", () => {
    const mapper = new CharsetMapper();
    expect(mapper.numClasses).toBe(37);
    expect(mapper.getLabels("Az10", { length: 6 })).toEqual([1, 26, 27, 36, 0, 0]);
    expect(mapper.getLabels("a")).toHaveLength(30);
    expect(mapper.getLabels("abc", { length: 2 })).toEqual([1, 2, 3]);
    expect(mapper.getText([1, 0, 2], { length: 4 })).toBe("a░b░");
    expect(mapper.getText([1, 0, 2], { trim: true })).toBe("ab");
    expect(mapper.digitLabels).toEqual([36, 27, 28, 29, 30, 31, 32, 33, 34, 35]);
    expect(() => mapper.getLabels("a-b")).toThrow('"-" (U+002D) in "a-b" is outside the charset');
    expect(() => mapper.getLabels("A", { caseSensitive: true })).toThrow(/outside the charset/);
    const cased = new CharsetMapper({ charset: 62 });
    expect(cased.getLabels("0Aa", { padding: false, caseSensitive: true })).toEqual([1, 11, 37]);
    expect(cased.alphabetLabels).toEqual(Array.from({ length: 52 }, (_, at) => at + 11));
  });

  test("any text of the set comes back, by code point", () => {
    const characters = "a 😀é字";
    const mapper = new CharsetMapper({ charset: { characters } });
    const roundTrip = (letters) => {
      const labels = mapper.getLabels(letters.join(""), { padding: false });
      expect(labels).toHaveLength(letters.length);
      expect(mapper.getText(labels, { trim: true })).toBe(letters.join(""));
    };
    fc.assert(fc.property(fc.array(fc.constantFrom(...characters)), roundTrip), { seed: 1 });
  });

  const clean = '0\tb\n1\t \n2\t"\n3\t,\n4\té\n5\t;\n';
  test.each([
    ["clean", clean],
    ["BOM and CRLF", `\ufeff${clean.replaceAll("\n", "\r\n")}\r\n`],
    ["UTF-16", utf16(clean)],
    ["Windows-1252", Buffer.from(clean, "latin1")],
    ["a spreadsheet's TSV", 'index\tcharacter\t\n0\tb\t\n1\t \t\n2\t""""\t\n\t\t\n3\t","\t\n4\té\t\n5\t;\t\n'],
    ["CSV", '0,b\n1," "\n2,""""\n3,","\n4,e\u0301\n5,;'],
    ["semicolons", 'sep=;\n0;b\n1; \n2;""""\n3;,\n4;é\n5;";"'],
  ])("a charset file: %s", (_, content) => {
    expect(fromFile(content).characters).toBe('b ",é;');
  });

  test("a label is its index plus one, in any order of lines", () => {
    const mapper = fromFile("4\tx\n0\ta\n");
    expect([mapper.getLabels("ax", { padding: false }), mapper.alphabets, mapper.numClasses]).toEqual([
      [1, 5],
      "xa",
      6,
    ]);
  });

  test.each([
    ["0\ta\n\nb\n", /line 3: expected an index, a tab and one character; got "b"/],
    ["0\ta\n1\tbc", /line 2: expected an index/],
    ["0\ta\n1\t", /line 2: expected an index/],
    ["0\ta\n1\ta", /line 2: "a" \(U\+0061\) is already on line 1/],
    ["0\ta\n0\tb", /line 2: the index 0 is already on line 1/],
    ["0\t░", /line 1: .* is reserved/],
    ["99999999999\ta", /line 1: expected an index below 65535/],
    ["\n", /it has none/],
    ["0\ta\n".padEnd(2 ** 22 + 1), /over the limit/],
  ])("a bad charset file %#", (content, message) => {
    expect(() => fromFile(content)).toThrow(message);
  });
});

describe("label files", () => {
  const read = async (root, options) =>
    (await readLabels(root, options)).map(({ image, text }) => `${relative(root, image)} ${text}`);

  test.each([
    ["TSV", "a.png\t007\nb.png\t1e3\n"],
    ["CSV with a header", "file,label\na.png,007\nb.png,1e3\n"],
    ["any header", "Bild;Inhalt\r\na.png;007\r\n;\r\nb.png;1e3\r\n"],
    ["UTF-16", utf16("a.png\t007\r\nb.png\t1e3\r\n")],
    ["a BOM, quotes and spaces", '\ufeff"a.png", "007"\n"b.png", "1e3"'],
    ["the label first", "007,a.png\n1e3,b.png\n"],
    ["a title and more columns", "My words,,\n,,\nWriter,Text,Image\nx,007,a.png\ny,1e3,b.png\n"],
    ["row numbers", ",name,answer\n0,a.png,007\n1,b.png,1e3\n"],
    ["formulas", 'a.png,="007"\nb.png,"=""1e3"""\n'],
    ["spaces alone", "a.png 007\nb.png 1e3\n"],
    ["another machine's paths", "C:\\scans\\A.PNG\t007\n.\\b.png\t1e3\n"],
    ["spaces, and no extensions", "a 007\nb 1e3\n"],
    ["an extension in some rows", "a,007\nb.png,1e3\n"],
    ["the page that was cut up", "page,crop,caption\np.png,a.png,007\np.png,b.png,1e3\n"],
    ["a set that is no split", "image,label,set\na.png,007,A\nb.png,1e3,B\n"],
    ["a note of two lines", 'image\tnote\tlabel\na.png\t"one\ntwo"\t007\nb.png\t\t1e3\n'],
    ["no extensions", "id,label\na,007\nb,1e3\n"],
  ])("%s", async (_, content) => {
    expect(await read(folder({ "labels.csv": content }))).toEqual(["a.png 007", "b.png 1e3"]);
  });

  test.each([
    ["\t", ['"so', "../x", '=1+1"', '"']],
    [" ", ["well, then", "a,b", "1,5", '"x']],
  ])("labels that a script wrote after %j, with no quoting", async (gap, labels) => {
    const names = labels.map((_, at) => `word ${at}.png`);
    const root = folder({ "gt.txt": labels.map((label, at) => names[at] + gap + label).join("\n") }, names);
    expect(await read(root)).toEqual(labels.map((label, at) => `${names[at]} ${label}`));
  });

  test.each(["label,id\n0,2\n1,0\n2,1", ",image,label\n0,2,0\n1,0,1\n2,1,2"])(
    "labels and row numbers are not taken for numbered images: %j",
    async (content) => {
      const root = folder({ "labels.csv": content }, ["0.png", "1.png", "2.png"]);
      expect(await read(root)).toEqual(["2.png 0", "0.png 1", "1.png 2"]);
    },
  );

  test.each([
    ["words.txt", { "README.txt": "Scans, such as\na.png and others,\nof my words" }],
    ["words.csv", { "writers.csv": "id,name\n1,Kim" }],
    ["gt.txt", { "label_map.txt": "0\tx", "sizes.csv": "width,height\n3,4" }],
    ["labels.tsv", { "labels_old.tsv": "a.png\told" }],
    ["annotations/all.tab", {}],
  ])("%s is found among other files", async (name, others) => {
    expect(await read(folder({ [name]: "a.png\t1\nb.png\t2", ...others }))).toEqual(["a.png 1", "b.png 2"]);
  });

  test("a missing folder's image is not taken from another, nor a test image for training", async () => {
    const rows = await readLabels(folder({ "labels.tsv": "x/a.png\t1\ny/a.png\t2" }, ["x/a.png"]));
    expect(rows.map(({ problem }) => problem)).toEqual([undefined, 'there is no image "y/a.png"']);
    const root = folder({ "labels.csv": "a.png,1\nb.png,2", "valLabels.csv": "b.png,2" });
    expect(await read(root, { split: "train" })).toEqual(["a.png 1"]);
  });

  test("images in a subfolder are found, and a namesake is never guessed", async () => {
    const labels = "a.png\t1\nb.png\t2\ny/a.png\t3\nx/b.png\t4\n";
    const rows = await readLabels(folder({ "words.tsv": labels }, ["x/a.png", "y/b.png", "z/b.png"]));
    expect(rows[0].image).toMatch(/x.a\.png$/);
    expect(rows.map(({ problem }) => problem?.replace(/ be .*/, ""))).toEqual([
      undefined,
      '"b.png" could',
      'there is no image "y/a.png"',
      'there is no image "x/b.png"',
    ]);
  });

  test("what is unclear is an error with a way out", async () => {
    const wide = folder({ "labels.csv": "image,one,two\na.png,x,y\nb.png,z,w" });
    await expect(read(wide)).rejects.toThrow(/set labelColumn to one of "one", "two"/);
    expect(await read(wide, { labelColumn: "Two" })).toEqual(["a.png y", "b.png w"]);
    await expect(read(folder({}))).rejects.toThrow(/expected a TSV or CSV/);
    await expect(read(folder({ "x.csv": "", "y.csv": "" }))).rejects.toThrow(/Choose with `labels`/);
    await expect(read(folder({ "x.csv": "p,q\nr,s" }))).rejects.toThrow(/no column names images/);
    await expect(read(join(wide, "absent"))).rejects.toThrow(/no such folder/);
  });

  test("splits come from files, folders or a column, and are otherwise held out", async () => {
    const splits = async (root) => Promise.all(["train", "val", "test"].map((split) => read(root, { split })));
    const layouts = [
      { "train.csv": "a.png,1", "valid_labels.csv": "b.png,2" },
      { "labels.csv": "image,label,split\na.png,1,train\nb.png,2,Validation" },
    ];
    for (const files of layouts) expect(await splits(folder(files))).toEqual([["a.png 1"], ["b.png 2"], ["b.png 2"]]);
    for (const names of [
      ["lists/trainset.csv", "lists/myVal.csv", "lists/test.csv"],
      ["train/gt.txt", "val/gt.txt", "test/gt.txt"],
      ["train.tsv", "val.tsv", "test.tsv"],
    ]) {
      const files = Object.fromEntries(names.map((name, at) => [name, `a.png\t${at}`]));
      const root = folder(files, ["train/a.png", "val/a.png", "test/a.png"]);
      expect(await splits(root)).toEqual([["train/a.png 0"], ["val/a.png 1"], ["test/a.png 2"]]);
    }
    const onlyTest = folder({ "test.csv": "a.png,1\nb.png,2" });
    expect(await read(onlyTest, { split: "test" })).toHaveLength(2);
    await expect(read(onlyTest, { split: "train" })).rejects.toThrow(/no "train" rows/);
    const names = Array.from({ length: 20 }, (_, at) => `${at}.png`);
    const [train, val, tested] = await splits(
      folder({ "labels.tsv": names.map((name) => `${name}\tx`).join("\n") }, names),
    );
    expect([train.length, val.length, new Set([...train, ...val]).size, tested]).toEqual([18, 2, 20, val]);
  });
});

describe("WordImages", () => {
  test("a sample is resized and normalised, with one-hot or plain labels", async () => {
    const root = folder({ "labels.tsv": "a.png\t007\nb.png\tAb" });
    const { image, target, targetLength, text } = await (await wordImages({ root })).get(0, context());
    expect([image.shape, target.shape, targetLength, text]).toEqual([[32, 128, 3], [26, 37], 4, "007"]);
    expect([...image.data.slice(-3)]).toEqual(
      [0.515 / 0.229, -0.456 / 0.224, -0.006 / 0.225].map((x) => expect.closeTo(x, 5)),
    );
    const joined = await wordImages({ root: [root, root], maxLength: 3, oneHot: false });
    expect([...(await joined.get(3, context())).target.data]).toEqual([1, 2, 0, 0]);
  });

  test("a charset of capitals alone points to caseSensitive", async () => {
    const options = { root: folder({ "labels.tsv": "a.png\tAB" }), charset: { characters: "AB" } };
    await expect(wordImages(options)).rejects.toThrow(/unless caseSensitive is set/);
  });

  test("bad rows are an error in evaluation, and give way with a warning in training", async () => {
    const rows = ["a.png\tok", "a.png\tcafé", "a.png\t", "a.png\ttoolong", "gone.png\tx", "torn.png\tx", "thin.png\tx"];
    const thin = await encodeImage(createImage({ width: 30, height: 6 }));
    const root = folder({ "labels.tsv": rows.join("\n"), "torn.png": "no image", "thin.png": thin });
    const lines = [
      /line 2: "é" \(U\+00E9\) in "café" is outside/,
      /line 3: .* empty/,
      /line 4: .* 7 characters/,
      /line 5: .* no image/,
      /line 6: Cannot read/,
      /line 7: .* 30 by 6/,
    ];
    const { message } = await wordImages({ root, maxLength: 5 }).catch((error) => error);
    const warned = warnings();
    const dataset = await wordImages({ root, maxLength: 5, training: true });
    for (let index = 0; index < dataset.length; index++)
      expect((await dataset.get(index, context(index))).text).toBe("ok");
    for (const line of lines) for (const report of [message, warned()]) expect(report).toMatch(line);
    const broken = await wordImages({ root: folder({ "labels.tsv": "a.png\tx", "a.png": "" }), training: true });
    await expect(broken.get(0, context())).rejects.toThrow(/nor can 99 others/);
  });

  test("augmentation follows the sample's generator alone, cached or not", async () => {
    const noise = { data: Float32Array.from({ length: 300 }, createRng(1)), shape: [10, 30, 1] };
    const options = {
      root: folder({ "labels.tsv": "a.png\tx", "a.png": await encodeImage(noise) }),
      imageSize: [8, 16],
    };
    const draws = async (more) => {
      const dataset = await wordImages({ ...options, ...more });
      const images = [];
      for (let seed = 0; seed < 100; seed++) images.push((await dataset.get(0, context(seed))).image.data.join());
      return images;
    };
    const [plain, augmented] = [await draws({}), await draws({ training: true })];
    expect(await draws({ training: true, cacheMegabytes: 0 })).toEqual(augmented);
    expect(new Set(plain).size).toBe(1);
    // None of the three changes applies with a chance of 0.5 × 0.75 × 0.75.
    expect(Math.abs(augmented.filter((image) => image === plain[0]).length - 28)).toBeLessThan(14);
  });
});

describe("RenderedWords", () => {
  const options = { words: ["word", "7"], imageSize: [16, 64], maxLength: 4, fonts: ["bitmap"], length: 10 };

  test("renderings are fixed by the seed, or drawn anew in training; a cover changes only some columns", async () => {
    const pixels = async (more, seed) =>
      (await renderedWords({ ...options, ...more })).get(0, context(seed)).image.data;
    const plain = await pixels({}, 0);
    expect(await pixels({}, 1)).toEqual(plain);
    expect(await pixels({ seed: 1 }, 0)).not.toEqual(plain);
    expect(await pixels({ training: true }, 0)).not.toEqual(await pixels({ training: true }, 1));
    const changed =
      (await pixels({ occlusion: 1 }, 0)).filter((value, at) => value !== plain[at]).length / plain.length;
    expect(changed).toBeGreaterThan(0.1);
    expect(changed).toBeLessThan(0.45);
    await expect(renderedWords({ ...options, words: ["ok", "a!"] })).rejects.toThrow(/words\[1\]: "!"/);
  });

  needs("two common fonts", fonts.length > 1)("glyphs share a baseline, and a missing font is named", async () => {
    const atlas = await buildAtlas(fonts[0], "xhgÉ ", 24);
    const [x, h, g, accented, space] = [...atlas.values()];
    const bottom = ({ top, ink }) => top + ink.shape[0];
    for (const glyph of [h, accented]) expect(Math.abs(bottom(glyph) - bottom(x))).toBeLessThanOrEqual(1);
    expect([bottom(g) > bottom(x) + 2, h.top < x.top - 2, space.advance > 3]).toEqual([true, true, true]);
    await expect(renderedWords({ ...options, fonts: ["No Such Face Bold"] })).rejects.toThrow(/is not installed/);
  });
});

describe("TextPairs", () => {
  test("a file gives inputs with lengths of their own; smoothing keeps distributions", () => {
    const file = join(folder({ "pairs.tsv": utf16("GT\tInp\r\n007\t07\r\nnull\tnul\r\n") }, []), "pairs.tsv");
    const { text, input, inputLength, targetLength } = textPairs({ file, maxLength: 4, smoothLabel: true }).get(
      0,
      context(),
    );
    expect([text, inputLength, targetLength, input.shape]).toEqual(["007", 3, 4, [5, 37]]);
    for (const [position, label] of [36, 33, 0, 0, 0].entries()) {
      const row = input.data.subarray(37 * position, 37 * (position + 1));
      expect(row.reduce((sum, value) => sum + value)).toBeCloseTo(1, 5);
      expect(row[label] >= 0.9 && row[label] < 1).toBe(true);
    }
    expect(() => textPairs({ file, maxLength: 3 })).toThrow(/line 3: "null" has 4 characters/);
  });

  test("spelling mutation has the stated chances and limits", () => {
    const rng = createRng(5);
    const mutate = (text, maxLength = 25) =>
      Array.from({ length: 4000 }, () => mutateSpelling(text, { letters: ["z"], maxLength }, rng));
    const share = (items, holds) => items.filter(holds).length / items.length;
    const count = (text, pattern) => text.match(pattern)?.length ?? 0;
    const long = mutate("abcdefgh");
    expect(share(long, (text) => text === "abcdefgh")).toBeCloseTo(0.7, 1);
    expect(long.reduce((sum, text) => sum + count(text, /z/g), 0) / 4000).toBeCloseTo(0.5 * 0.85, 1);
    expect(Math.max(...long.map((text) => count(text, /z/g)))).toBe(3);
    const short = mutate("abcd").filter((text) => text !== "abcd");
    expect(short.every((text) => count(text, /[a-d]/g) >= 3 && count(text, /z/g) <= 1)).toBe(true);
    for (const [length, chance] of [
      [4, 0.7],
      [5, 0.15],
      [3, 0.15],
    ]) {
      expect(share(short, (text) => text.length === length)).toBeCloseTo(chance, 1);
    }
    for (const text of ["a", "ab12", "-.-.-"]) expect(new Set(mutate(text))).toEqual(new Set([text]));
    expect(mutate("abcd", 4).every((text) => text.length <= 4)).toBe(true);
  });
});
