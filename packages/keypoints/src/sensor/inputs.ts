import { parseOptions, type Rng, z } from "treadle";
import { createImage, type Image, toChannels } from "treadle/media";
import { forkRng, rngSchema } from "../losses/draw.js";
import { addSensorNoise, type NoiseOptions } from "./noise.js";
import { checkImage, demosaic, type Isp, ispSchema, packRaw, type RawImage, rawToRgb, rgbToRaw } from "./raw.js";

/** What a network sees of an image. */
export type InputType = "rgb" | "gray" | "raw" | "raw-demosaic" | "raw-gray";

export const inputTypeSchema = z.enum(["rgb", "gray", "raw", "raw-demosaic", "raw-gray"]);
export const INPUT_CHANNELS: Readonly<Record<InputType, number>> = {
  rgb: 3,
  gray: 1,
  raw: 4,
  "raw-demosaic": 3,
  "raw-gray": 1,
};

const IMAGENET = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

/** Options of {@link prepareInputs}. */
export interface InputOptions {
  inputType: InputType;
  /** Also make a dark version of each image. Default false. */
  noise?: boolean | NoiseOptions;
  /** Default: `identityIsp`. */
  isp?: Isp;
  /** Default: one that follows from treadle's seed. */
  rng?: Rng;
}

const inputOptions = z.strictObject({
  inputType: inputTypeSchema,
  noise: z.union([z.boolean(), z.looseObject({})]).default(false),
  isp: ispSchema.optional(),
  rng: rngSchema.optional(),
});

/**
 * A network's inputs for a batch of RGB photographs or raw images, normalised as the input type asks. Without `noise`,
 * `noisy` is `clean`.
 */
export function prepareInputs(
  sources: readonly (Image | RawImage)[],
  options: InputOptions,
): { clean: Image[]; noisy: Image[] } {
  const { inputType, noise, isp, rng: given } = parseOptions(inputOptions, options, "prepareInputs");
  const needsRaw = inputType.startsWith("raw");
  for (const source of sources) if (!isRaw(source)) checkImage("prepareInputs", source, 3);
  const raws = needsRaw || noise ? sources.map((source) => (isRaw(source) ? source : rgbToRaw(source, isp))) : [];
  const plain = (needsRaw ? raws : sources).map((source) => convert(source, inputType, isp));
  const normalize = normalizer(inputType, plain);
  const clean = plain.map(normalize);
  if (!noise) return { clean, noisy: clean };
  const rng = given ?? forkRng();
  const dark = raws.map((raw) => addSensorNoise(raw, rng, noise === true ? {} : noise));
  return { clean, noisy: dark.map((raw) => normalize(convert(raw, inputType, isp))) };
}

export function isRaw(source: Image | RawImage): source is RawImage {
  return (source as RawImage)?.mosaic !== undefined;
}

function convert(source: Image | RawImage, inputType: InputType, isp: Isp | undefined): Image {
  if (inputType === "raw") return packRaw(source as RawImage);
  if (inputType === "raw-demosaic") return demosaic(source as RawImage);
  if (inputType === "raw-gray") return toChannels(demosaic(source as RawImage), 1);
  const rgb = isRaw(source) ? rawToRgb(source, isp) : source;
  if (inputType === "rgb") return rgb;
  const gray = createImage({ height: rgb.shape[0], width: rgb.shape[1], channels: 1 });
  for (let at = 0; at < gray.data.length; at++)
    gray.data[at] = (rgb.data[3 * at] + rgb.data[3 * at + 1] + rgb.data[3 * at + 2]) / 3;
  return gray;
}

function normalizer(inputType: InputType, clean: readonly Image[]): (image: Image) => Image {
  if (inputType !== "rgb" && inputType !== "gray") return (image) => image;
  const { mean, std } = inputType === "rgb" ? IMAGENET : momentsOf(clean);
  return ({ data, shape }) => {
    const result = new Float32Array(data.length);
    for (let at = 0; at < data.length; at++) result[at] = (data[at] - mean[at % mean.length]) / std[at % std.length];
    return { data: result, shape };
  };
}

function momentsOf(images: readonly Image[]): typeof IMAGENET {
  const count = images.reduce((sum, { data }) => sum + data.length, 0);
  let [total, squares] = [0, 0];
  for (const { data } of images) for (let at = 0; at < data.length; at++) total += data[at];
  const mean = total / count;
  for (const { data } of images) for (let at = 0; at < data.length; at++) squares += (data[at] - mean) ** 2;
  const std = Math.sqrt(squares / (count - 1));
  return { mean: [mean], std: [std > 1e-7 ? std : 1] };
}
