import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createImage, drawBox, writeImage } from "treadle/media";
import { scratchDir } from "../../../test/support/scratch.js";

export const corners = ([y1, x1, y2, x2]) => [
  [x1, y1],
  [x1, y2],
  [x2, y2],
  [x2, y1],
];

/** A folder in FSC-147's format, where each point has a square of `color` around it. Every split lists every image. */
export async function fscFolder(scenes) {
  const root = scratchDir();
  mkdirSync(join(root, "images_384_VarV2"));
  const annotations = {};
  for (const { name, height = 16, width = 24, points = [], boxes = [], color = 1, fill = 0, dot = 3 } of scenes) {
    const image = createImage({ height, width, fill });
    for (const [x, y] of points) {
      drawBox(image, { left: x - (dot >> 1), top: y - (dot >> 1), width: dot, height: dot }, { filled: true, color });
    }
    await writeImage(join(root, "images_384_VarV2", name), image);
    annotations[name] = { H: 1, W: 1, points, box_examples_coordinates: boxes.map(corners) };
  }
  const names = scenes.map(({ name }) => name);
  writeFileSync(join(root, "annotation_FSC147_384.json"), JSON.stringify(annotations));
  writeFileSync(join(root, "Train_Test_Val_FSC_147.json"), JSON.stringify({ train: names, val: names, test: names }));
  const classes = scenes.map(({ name, className = "sea shells" }) => `${name}\t${className}\n`);
  writeFileSync(join(root, "ImageClasses_FSC147.txt"), classes.join(""));
  return root;
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);
