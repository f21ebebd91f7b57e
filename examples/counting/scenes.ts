// Scenes of Fashion-MNIST items, written in FSC-147's format.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createRng, type Rng, randomInteger, readIdx, shuffle } from "treadle/data";
import { createImage, encodeImage, type Image, resizeImage } from "treadle/media";

const SAMPLE = fileURLToPath(new URL("../data/fashion-mnist", import.meta.url));
const CLASSES = "t-shirt,trouser,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot".split(",");

/** A dozen pixels cannot tell a shirt from a coat, so a scene holds at most one class of each family. */
const FAMILIES = [[0, 2, 4, 6], [1, 3], [5, 7, 9], [8]];
const HEIGHT = 64;

interface Item {
  left: number;
  top: number;
  side: number;
}

/** The pictures of a part of one of Fashion-MNIST's files, by class. */
function readPictures(file: "train" | "t10k", [from, to]: [number, number]): Image[][] {
  const pixels = readIdx(join(SAMPLE, `${file}-images-idx3-ubyte.gz`)).data;
  const labels = readIdx(join(SAMPLE, `${file}-labels-idx1-ubyte.gz`)).data;
  const byClass = CLASSES.map((): Image[] => []);
  for (let at = from * labels.length; at < to * labels.length; at++) {
    const data = new Float32Array(784).map((_, pixel) => pixels[784 * at + pixel] / 255);
    byClass[labels[at]].push({ data, shape: [28, 28, 1] });
  }
  return byClass;
}

/** A random place clear of the other items, or in a crowded scene the clearest that was tried. */
function findPlace(others: Item[], side: number, width: number, rng: Rng): Item {
  let best = { item: { left: 0, top: 0, side }, gap: -Infinity };
  for (let attempt = 0; attempt < 200 && best.gap < 0; attempt++) {
    const [left, top] = [randomInteger(rng, 0, width - side + 1), randomInteger(rng, 0, HEIGHT - side + 1)];
    const gaps = others.map((o) =>
      Math.max(o.left - left - side, left - o.left - o.side, o.top - top - side, top - o.top - o.side),
    );
    const gap = Math.min(...gaps);
    if (gap > best.gap) best = { item: { left, top, side }, gap };
  }
  return best.item;
}

/** Two or three classes. Their counts are independent, so the total says little about any one of them. */
function makeScene(pictures: Image[][], width: number, rng: Rng): { image: Image; classes: Map<number, Item[]> } {
  const pick = <T>(choices: T[]): T => choices[randomInteger(rng, 0, choices.length)];
  const image = createImage({ width, height: HEIGHT, channels: 1 });
  const labels = shuffle(rng, FAMILIES.map(pick)).slice(0, pick([2, 3]));
  const classes = new Map(labels.map((label): [number, Item[]] => [label, []]));
  const wanted = labels.flatMap((label) => Array<number>(randomInteger(rng, 1, width / 8 + 1)).fill(label));
  for (const label of shuffle(rng, wanted)) {
    const item = findPlace([...classes.values()].flat(), pick([10, 11, 12]), width, rng);
    const { data } = resizeImage(pick(pictures[label]), { width: item.side, height: item.side });
    for (const [pixel, value] of data.entries()) {
      const at = (item.top + Math.floor(pixel / item.side)) * width + item.left + (pixel % item.side);
      image.data[at] = Math.max(image.data[at], value);
    }
    classes.get(label)?.push(item);
  }
  return { image, classes };
}

function annotate(items: Item[], width: number): object {
  const corners = ({ left, top, side }: Item): number[][] => {
    const [right, bottom] = [left + side - 1, top + side - 1];
    return [
      [left, top],
      [left, bottom],
      [right, bottom],
      [right, top],
    ];
  };
  const points = items.map(({ left, top, side }) => [left + side / 2, top + side / 2]);
  return { H: HEIGHT, W: width, points, box_examples_coordinates: items.slice(0, 3).map(corners) };
}

/** The format has one class for each image, so a scene is saved once for each of its classes: `test-7-bag.png`. */
export async function writeScenes(root: string, scenes: Record<"train" | "val" | "test", number>): Promise<void> {
  const sources = {
    train: { pictures: readPictures("train", [0, 0.9]), width: 96 },
    // Validation squeezes an image into a square, so its scenes start as squares.
    val: { pictures: readPictures("train", [0.9, 1]), width: 64 },
    test: { pictures: readPictures("t10k", [0, 1]), width: 96 },
  };
  const splits = { train: [] as string[], val: [] as string[], test: [] as string[] };
  const annotations: Record<string, object> = {};
  const lines: string[] = [];
  mkdirSync(join(root, "images_384_VarV2"), { recursive: true });
  for (const split of ["train", "val", "test"] as const) {
    const { pictures, width } = sources[split];
    for (let number = 0; number < scenes[split]; number++) {
      const { image, classes } = makeScene(pictures, width, createRng(split, number));
      const bytes = await encodeImage(image);
      for (const [label, items] of classes) {
        const name = `${split}-${number}-${CLASSES[label].replace(/\W/, "")}.png`;
        writeFileSync(join(root, "images_384_VarV2", name), bytes);
        splits[split].push(name);
        annotations[name] = annotate(items, width);
        lines.push(`${name}\t${CLASSES[label]}\n`);
      }
    }
  }
  writeFileSync(join(root, "annotation_FSC147_384.json"), JSON.stringify(annotations));
  writeFileSync(join(root, "Train_Test_Val_FSC_147.json"), JSON.stringify(splits));
  writeFileSync(join(root, "ImageClasses_FSC147.txt"), lines.join(""));
}
