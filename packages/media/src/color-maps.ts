import { clamp, colorValues, createImage, type Image, mapImage, sizeOf, toChannels } from "./image.js";
import { resizeImage } from "./resize.js";

/** Ten colours that are easy to tell apart, then lighter forms of the first four. */
export const PALETTE: readonly string[] = Object.freeze([
  "#1f77b4",
  "#ff7f0e",
  "#2ca02c",
  "#d62728",
  "#9467bd",
  "#8c564b",
  "#e377c2",
  "#7f7f7f",
  "#bcbd22",
  "#17becf",
  "#419ede",
  "#ffa85b",
  "#4bce4b",
  "#e36667",
]);

/** The name of a colour map. */
export type ColorMap = "viridis" | "jet" | "grey";

/** Evenly spaced colours of viridis, by van der Walt and Smith (CC0). */
const VIRIDIS = [
  "#440154",
  "#48186a",
  "#472d7b",
  "#424086",
  "#3b528b",
  "#33638d",
  "#2c728e",
  "#26828e",
  "#21918c",
  "#1fa088",
  "#28ae80",
  "#3fbc73",
  "#5ec962",
  "#84d44b",
  "#addc30",
  "#d8e219",
  "#fde725",
].map((color) => colorValues(color, 3));

const MAPS: Record<ColorMap, (value: number, channel: number) => number> = {
  grey: (value) => value,
  jet: (value, channel) => clamp(1.5 - Math.abs(4 * value - (3 - channel))),
  viridis(value, channel) {
    const place = value * (VIRIDIS.length - 1);
    const low = Math.min(VIRIDIS.length - 2, Math.floor(place));
    return VIRIDIS[low][channel] + (place - low) * (VIRIDIS[low + 1][channel] - VIRIDIS[low][channel]);
  },
};

/** A copy with `range` mapped to [0, 1]; by default its own lowest and highest finite values. A flat image gives 0. */
export function stretchImage(image: Image, range?: readonly [low: number, high: number]): Image {
  let [low, high] = range ?? [Infinity, -Infinity];
  for (const value of range ? [] : image.data) {
    if (!Number.isFinite(value)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return mapImage(image, (value) => (high > low && !Number.isNaN(value) ? clamp((value - low) / (high - low)) : 0));
}

/** Options of {@link applyColorMap}. */
export interface ColorMapOptions {
  /** `"viridis"` by default. */
  map?: ColorMap;
  /** The values at the two ends of the map; by default the image's own lowest and highest. */
  range?: readonly [low: number, high: number];
}

/** Colours an image of one channel. */
export function applyColorMap(image: Image, { map = "viridis", range }: ColorMapOptions = {}): Image {
  const [height, width, channels] = sizeOf(image);
  if (channels !== 1) throw new RangeError(`A colour map needs an image of one channel; got ${channels}.`);
  if (!Object.hasOwn(MAPS, map)) {
    throw new RangeError(`No colour map is named "${map}". Use one of ${Object.keys(MAPS).join(", ")}.`);
  }
  const { data } = stretchImage(image, range);
  const result = createImage({ width, height });
  const color = MAPS[map];
  for (let at = 0; at < result.data.length; at++) result.data[at] = color(data[Math.floor(at / 3)], at % 3);
  return result;
}

/** `(1 - opacity) * below + opacity * above`, for images of one size. A grey image may meet a coloured one. */
export function blendImages(below: Image, above: Image, opacity = 0.5): Image {
  const [[height, width, under], [rows, columns, over]] = [sizeOf(below), sizeOf(above)];
  if (rows !== height || columns !== width) {
    throw new RangeError(`Cannot blend ${columns} by ${rows} pixels over ${width} by ${height}. Resize one first.`);
  }
  const [first, second] = under === over ? [below, above] : [toChannels(below, 3), toChannels(above, 3)];
  const data = first.data.map((value, at) => (1 - opacity) * value + opacity * second.data[at]);
  return { data, shape: [...first.shape] };
}

/** Lays a map of one channel and any size over an image: stretched, resized, coloured (jet) and blended (0.5). */
export function overlayHeatMap(
  image: Image,
  heat: Image,
  { map = "jet", range, opacity = 0.5 }: ColorMapOptions & { opacity?: number } = {},
): Image {
  const [height, width] = sizeOf(image);
  const resized = resizeImage(stretchImage(heat, range), { width, height });
  return blendImages(image, applyColorMap(resized, { map, range: [0, 1] }), opacity);
}
