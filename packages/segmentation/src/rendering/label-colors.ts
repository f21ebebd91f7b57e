import names from "color-name";
import { createRng, shuffle } from "treadle/data";

const luminance = ([red, green, blue]: readonly number[]): number =>
  (0.2126 * red + 0.7152 * green + 0.0722 * blue) / 255;

/** The CSS colours that are neither dark nor pale, each once. */
const COLORS = [...new Map(Object.values(names).map((color) => [`${color}`, color])).values()].filter(
  (color) => luminance(color) > 0.4 && luminance(color) < 0.8,
);

/** The colours shuffled, and then ordered so that each is as far as can be from those before it. */
function paletteOf(seed: number): (readonly number[])[] {
  const left = shuffle(createRng(seed, "palette"), [...COLORS]).map((color) => ({ color, distance: Infinity }));
  return COLORS.map(() => {
    const [{ color }] = left.sort((a, b) => b.distance - a.distance || 0).splice(0, 1);
    for (const other of left) {
      other.distance = Math.min(
        other.distance,
        Math.hypot(...color.map((value, channel) => value - other.color[channel])),
      );
    }
    return color;
  });
}

/** Red, green and blue from 0 to 255 for each label, from a palette that `seed` shuffles. A negative label is black. */
export function labelColors(labels: ArrayLike<number>, seed = 0): Uint8Array {
  const palette = paletteOf(seed);
  const colors = new Uint8Array(3 * labels.length);
  for (let at = 0; at < labels.length; at++)
    if (labels[at] >= 0) colors.set(palette[labels[at] % palette.length], 3 * at);
  return colors;
}
