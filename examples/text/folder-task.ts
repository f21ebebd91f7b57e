import { resolve } from "node:path";
import type { DataSource } from "treadle";
import {
  type Charset,
  CharsetMapper,
  type LabelledWord,
  readLabels,
  type WordImagesOptions,
  wordImages,
} from "treadle/text";
import type { Task } from "./task.js";

export interface FolderOptions {
  root: string;
  labelColumn?: string | number;
  charset?: string;
  caseSensitive: boolean;
}

/** The standard set, and whatever else the labels hold. Each addition is reported, since it may be a slip. */
function charsetFor(rows: readonly LabelledWord[], caseSensitive: boolean): Charset {
  const standard = new CharsetMapper({ charset: caseSensitive ? 62 : 36 });
  const added = new Set<string>();
  for (const { text, file, line } of rows) {
    for (const character of text) {
      if (standard.has(character) || added.has(character) || /[\t\n░\ufffd]/.test(character)) continue;
      added.add(character);
      if (added.size <= 20)
        console.warn(`${file}, line ${line}: "${character}" is outside the charset, and is added to it.`);
    }
  }
  if (added.size > 20) console.warn(`So are ${added.size - 20} more characters.`);
  return { characters: standard.characters + [...added].sort().join("") };
}

/** A user's images and labels. The charset, the length and the images' width follow from the labels. */
export async function folderTask({ root, labelColumn, charset: given, caseSensitive }: FolderOptions): Promise<Task> {
  const read = async (split: WordImagesOptions["split"]): Promise<LabelledWord[]> =>
    (await readLabels(root, { split, labelColumn })).map((row) => ({
      ...row,
      text: (caseSensitive ? row.text : row.text.toLowerCase()).normalize("NFC"),
    }));
  const [train, val, test] = [await read("train"), await read("val"), await read("test")];
  const rows = [...train, ...val, ...test].sort((one, other) => one.line - other.line);
  const charset = given ?? charsetFor(rows, caseSensitive);
  // One stray paragraph among words would slow every step, so it is passed over. Long lines as a rule are kept.
  const lengths = rows.map(({ text }) => [...text].length).sort((one, other) => one - other);
  const limit = Math.min(512, Math.max(64, 2 * lengths[Math.floor(0.9 * (lengths.length - 1))]));
  const longest = Math.max(1, lengths[lengths.length - 1]);
  const width = Math.min(160, Math.max(64, 16 * Math.ceil(longest / 2)));
  const format = { charset, caseSensitive, maxLength: Math.min(longest, limit), imageSize: [16, width] as const };

  const mapper = new CharsetMapper({ charset });
  const fits = (text: string): boolean =>
    text !== "" && [...text].length <= format.maxLength && [...text].every((each) => mapper.has(each));
  const vocabulary = new Set(train.map(({ text }) => text).filter(fits));
  const images = (options: Partial<WordImagesOptions>): DataSource => ({
    type: "WordImages",
    root,
    labelColumn,
    ...options,
  });
  // Opened now, so that a bad row among the test images is reported before any training.
  const tested = await wordImages({ root, labelColumn, split: "test", ...format });
  const indices: number[] = [];
  for (let index = 0; index < tested.length; index++) {
    if (!vocabulary.has((await tested.get(index, { rng: Math.random, epoch: 0 })).text)) indices.push(index);
  }
  const testIsVal = test[0].image === val[0].image;
  return {
    identity: [format, rows.map(({ image, text }) => [image, text])],
    source: {
      data: resolve(root),
      train: train.length,
      val: val.length,
      test: testIsVal ? "the validation images" : test.length,
    },
    format,
    vocabulary: [...vocabulary],
    pretrain: images({ split: "train" }),
    train: images({ split: "train" }),
    val: images({ split: "val" }),
    test: images({ split: "test" }),
    occluded: images({ split: "test", occlusion: 1 }),
    outOfVocabulary: indices.length > 0 ? { type: "Subset", dataset: tested, indices } : undefined,
  };
}
