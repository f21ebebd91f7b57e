import type { LogImage } from "../../storage/writer.js";
import type { SummaryValue } from "./event-codec.js";

const BUCKETS = 64;
const DT_STRING = 7;

export async function imageSummary(tag: string, { data, width, height, channels }: LogImage): Promise<SummaryValue[]> {
  if (width * height === 0) return [];
  const { default: sharp } = await import("sharp");
  // A clamped array rounds, holds values to 0..255, and turns NaN into 0.
  const pixels = data instanceof Float32Array ? new Uint8ClampedArray(data.map((value) => value * 255)) : data;
  const raw = { width, height, channels: channels as 1 | 3 | 4 };
  const encodedImageString = await sharp(pixels, { raw }).png({ compressionLevel: 3 }).toBuffer();
  return [{ tag, image: { height, width, colorspace: Math.max(3, channels), encodedImageString } }];
}

/** Buckets of equal width over the finite values. The others are counted in the scalar `<tag>/nonFinite`. */
export function histogramSummary(tag: string, values: ArrayLike<number>): SummaryValue[] {
  let [min, max, num, sum, sumSquares] = [Infinity, -Infinity, 0, 0, 0];
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (!Number.isFinite(value)) continue;
    if (value < min) min = value;
    if (value > max) max = value;
    num++;
    sum += value;
    sumSquares += value * value;
  }
  const others = num < values.length ? [{ tag: `${tag}/nonFinite`, simpleValue: values.length - num }] : [];
  if (num === 0) return others;

  // Each is divided first, since the difference of two large values overflows.
  const width = max / BUCKETS - min / BUCKETS;
  const count = width > 0 ? BUCKETS : 1;
  const bucket = new Array<number>(count).fill(0);
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (Number.isFinite(value)) bucket[Math.min(count - 1, Math.floor((value - min) / width) || 0)]++;
  }
  const bucketLimit = bucket.map((_, index) => (index === count - 1 ? max : min + (index + 1) * width));
  return [{ tag, histo: { min, max, num, sum, sumSquares, bucketLimit, bucket } }, ...others];
}

export function textSummary(tag: string, text: string): SummaryValue {
  return {
    tag,
    tensor: { dtype: DT_STRING, tensorShape: { dim: [{ size: 1 }] }, stringVal: [Buffer.from(String(text))] },
    metadata: { pluginData: { pluginName: "text" } },
  };
}
