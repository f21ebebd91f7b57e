import { createImage, type Image } from "treadle/media";

/** Seven rows of five dots; each row is a digit in base 32. */
const DOTS: Record<string, string> = Object.fromEntries(
  (
    "aehhvhhh buhhuhhu cehggghe duhhhhhu evgguggv fvgguggg gehgnhhf hhhhvhhh ie44444e j72222ic khikokih lggggggv " +
    "mhrllhhh nhhpljhh oehhhhhe puhhuggg qehhhlid ruhhukih sfgge11u tv444444 uhhhhhhe vhhhhha4 whhhllla xhha4ahh " +
    "yhha4444 zv1248gv 0ehjlphe 14c4444e 2eh1248v 3u11e11u 426aiv22 5vgu11he 668guhhe 7v124888 8ehhehhe 9ehhf12c"
  )
    .split(" ")
    .map((entry) => [entry[0], entry.slice(1)]),
);

/** The name of the font that needs nothing installed. */
export const BITMAP_FONT = "bitmap";

/** A letter (as a capital) or a digit, with dots of `scale` pixels; undefined for any other character. */
export function bitmapGlyph(character: string, scale: number): Image | undefined {
  const rows = DOTS[character.toLowerCase()];
  if (!rows) return undefined;
  const image = createImage({ width: 5 * scale, height: 7 * scale, channels: 1 });
  for (let at = 0; at < image.data.length; at++) {
    const [row, column] = [Math.floor(at / (5 * scale * scale)), Math.floor(at / scale) % 5];
    image.data[at] = (Number.parseInt(rows[row], 32) >> (4 - column)) & 1;
  }
  return image;
}
