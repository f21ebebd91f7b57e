import { createImage, type Image, sizeOf } from "./image.js";

/** Options of {@link resizeImage}. */
export interface ResizeOptions {
  width: number;
  height: number;
  /** `"bilinear"` by default. `"bicubic"` may overshoot [0, 1]. */
  method?: "nearest" | "bilinear" | "bicubic";
  /** Averages over all source pixels when shrinking, as Pillow and torchvision do. True by default. */
  antialias?: boolean;
}

/** For each output position along one axis: `count` source positions and their weights. */
export interface Taps {
  count: number;
  sources: Int32Array;
  weights: Float32Array;
}

/** Resizes with half-pixel centres, giving the numbers of PyTorch's `interpolate`. */
export function resizeImage(image: Image, options: ResizeOptions): Image {
  const [height, width] = sizeOf(image);
  createImage({ width: options.width, height: options.height, channels: 1 });
  return filterImage(image, resizeTaps(width, options.width, options), resizeTaps(height, options.height, options));
}

function resizeTaps(from: number, to: number, { method = "bilinear", antialias = true }: ResizeOptions): Taps {
  const ratio = from / to;
  if (method === "nearest" || from === to) {
    const sources = Int32Array.from({ length: to }, (_, at) => Math.floor((at + 0.5) * ratio));
    return { count: 1, sources, weights: new Float32Array(to).fill(1) };
  }
  const stretch = antialias ? Math.max(1, ratio) : 1;
  const reach = (method === "bicubic" ? 2 : 1) * stretch;
  const count = Math.ceil(2 * reach);
  const [sources, weights] = [new Int32Array(to * count), new Float32Array(to * count)];
  for (let at = 0; at < to; at++) {
    const centre = (at + 0.5) * ratio - 0.5;
    let total = 0;
    for (let tap = 0; tap < count; tap++) {
      const source = Math.floor(centre - reach) + 1 + tap;
      const distance = Math.abs(source - centre) / stretch;
      let weight = method === "bicubic" ? cubic(distance, antialias ? -0.5 : -0.75) : Math.max(0, 1 - distance);
      if (antialias && (source < 0 || source >= from)) weight = 0;
      sources[at * count + tap] = Math.min(from - 1, Math.max(0, source));
      weights[at * count + tap] = weight;
      total += weight;
    }
    for (let tap = 0; tap < count; tap++) weights[at * count + tap] /= total;
  }
  return { count, sources, weights };
}

function cubic(x: number, a: number): number {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/** Applies one filter along the rows and another down the columns. */
export function filterImage(image: Image, across: Taps, down: Taps): Image {
  const [rows, columns, channels] = sizeOf(image);
  const [width, height] = [across.sources.length / across.count, down.sources.length / down.count];
  const line = width * channels;
  const narrow = new Float32Array(rows * line);
  const { count, sources, weights } = across;
  const { data } = image;
  for (let row = 0, out = 0; row < rows; row++) {
    for (let first = 0; first < sources.length; first += count) {
      for (let at = row * columns * channels, end = at + channels; at < end; at++) {
        let sum = 0;
        for (let tap = first; tap < first + count; tap++) sum += weights[tap] * data[at + sources[tap] * channels];
        narrow[out++] = sum;
      }
    }
  }
  const result = new Float32Array(height * line);
  for (let tap = 0; tap < down.sources.length; tap++) {
    const weight = down.weights[tap];
    const [from, to] = [down.sources[tap] * line, Math.floor(tap / down.count) * line];
    if (weight !== 0) for (let at = 0; at < line; at++) result[to + at] += weight * narrow[from + at];
  }
  return { data: result, shape: [height, width, channels] };
}
