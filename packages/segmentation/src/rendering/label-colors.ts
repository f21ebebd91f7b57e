import names from "color-name";
import { createRng, shuffle } from "treadle/data";

const luminance = ([red, green, blue]: readonly number[]): number =>
  (0.2126 * red + 0.7152 * green + 0.0722 * blue) / 255;

/** The CSS colours that are neither dark nor pale, each once. */
const COLORS = [...new Map(Object.values(names).map((color) => [`${color}`, color])).values()].filter(
  (color) => luminance(color) > 0.4 && luminance(color) < 0.8,
);

/** Red, green and blue from 0 to 255 for each label, from a palette that `seed` shuffles. A negative label is black. */
export function labelColors(labels: ArrayLike<number>, seed = 0): Uint8Array {
  const palette = shuffle(createRng(seed, "palette"), [...COLORS]);
  const colors = new Uint8Array(3 * labels.length);
  for (let at = 0; at < labels.length; at++)
    if (labels[at] >= 0) colors.set(palette[labels[at] % palette.length], 3 * at);
  return colors;
}
