import { ConfigError, parseOptions, tf, z } from "treadle";
import { cropImage, type Image, mapImage, type Point, toChannels } from "treadle/media";
import { type KeypointModel, readDescriptors, resizeLike } from "../model/features.js";
import { isRaw, prepareInputs } from "../sensor/inputs.js";
import { BLACK, checkImage, GAMMA, type Isp, ispSchema, type RawImage, WHITE } from "../sensor/raw.js";
import { type SelectionOptions, selectionOptions, selectKeypoints } from "./select-keypoints.js";

/** Options of {@link extractKeypoints}. Here `count` is 5,000 by default, `threshold` 0.5 and `edgeThreshold` 10. */
export interface ExtractOptions extends SelectionOptions {
  /** Multiply the scores by the confidence. Turn it off for a network that has had stage 1 alone. Default true. */
  useConfidence?: boolean;
  /**
   * Multiplies the light, since the network learns from dark images that were amplified again. The default, "auto",
   * raises a mean below 10% of white, in linear light, to that, and leaves other images alone.
   */
  exposure?: number | "auto";
  /** The one that the network was trained with. Default: `identityIsp`. */
  isp?: Isp;
}

/** The keypoints of one image, best first. */
export interface Keypoints {
  /** (x, y) in the image's pixels. */
  points: Point[];
  scores: number[];
  /** A unit vector for each point. */
  descriptors: { data: Float32Array; shape: [points: number, dim: number] };
}

const extractOptions = selectionOptions({ count: 5000, threshold: 0.5, edgeThreshold: 10 }).extend({
  useConfidence: z.boolean().default(true),
  exposure: z.union([z.number().positive(), z.literal("auto")]).default("auto"),
  isp: ispSchema.optional(),
});

const DIM_LIGHT = 0.1;
const MOST_PIXELS = 2 ** 24;

/** Finds and describes the keypoints of a photograph, grey or in colour, or a raw image, of up to 16,777,216 pixels. */
export function extractKeypoints(
  model: KeypointModel,
  given: Image | RawImage,
  options: ExtractOptions = {},
): Keypoints {
  const { useConfidence, exposure, isp, ...selection } = parseOptions(extractOptions, options, "extractKeypoints");
  const image = isRaw(given) ? given : asRgb(given);
  const [height, width] = isRaw(image)
    ? checkImage("extractKeypoints", image.mosaic, 1, true)
    : checkImage("extractKeypoints", image, 3);
  if (Math.min(height, width) < 10 || height * width > MOST_PIXELS) {
    throw new ConfigError(
      `extractKeypoints: expected 10 pixels a side or more, and ${MOST_PIXELS} in all at most; got ${width} by ${height}. Resize the image.`,
    );
  }
  const { inputType } = model;
  // A mosaic has even sides; dropping the last row or column moves no point.
  const crops = !isRaw(image) && inputType.startsWith("raw") && (width % 2 === 1 || height % 2 === 1);
  const source = crops ? cropImage(image, { left: 0, top: 0, width: width & ~1, height: height & ~1 }) : image;
  const [input] = prepareInputs([expose(source, exposure)], { inputType, isp }).clean;

  let keypoints!: Keypoints;
  tf.tidy(() => {
    const features = model.apply(tf.tensor(input.data, [1, ...input.shape]), { training: false });
    const { descriptors, confidence } = features;
    const map = useConfidence ? features.scores.mul(resizeLike(confidence, features.scores)) : features.scores;
    // What stays referenced would be kept in memory while the map is read.
    tf.dispose(Object.values(features).filter((tensor) => tensor !== map && tensor !== descriptors));
    const [{ positions, scores }] = selectKeypoints(map, selection);
    // Padded to a power of two, so that images of one size share the engine's functions.
    const padded = new Float64Array(2 ** Math.ceil(Math.log2(Math.max(2, 2 * positions.length))));
    padded.set(positions.flat());
    const dim = descriptors.shape[3] as number;
    const data = (readDescriptors(descriptors, padded).dataSync() as Float32Array).slice(0, positions.length * dim);
    // A packed pixel lies at the centre of its four sites.
    const place = (position: number): number => (inputType === "raw" ? 2 * position + 0.5 : position);
    const points = positions.map(([row, column]): Point => [place(column), place(row)]);
    keypoints = { points, scores, descriptors: { data, shape: [points.length, dim] } };
  });
  return keypoints;
}

function asRgb(image: Image): Image {
  if (typeof image === "string") {
    throw new ConfigError(`extractKeypoints: expected an image; got the path ${image}. Read it with readImage first.`);
  }
  const rgb = [1, 2, 4].includes(image?.shape?.[2]) ? toChannels(image, 3) : image;
  checkImage("extractKeypoints", rgb, 3);
  // Filters overshoot 1 a little. Bytes would be clipped to white, and give keypoints that mean nothing.
  const stray = rgb.data.find((value) => !(value <= 4));
  if (stray === undefined) return rgb;
  throw new ConfigError(`extractKeypoints: expected pixels from 0 to 1; got ${stray}. Divide bytes by 255.`);
}

function expose(source: Image | RawImage, exposure: number | "auto"): Image | RawImage {
  const { data } = isRaw(source) ? source.mosaic : source;
  // An odd stride visits every channel and site.
  const stride = 6 * Math.floor(data.length / 600_000) + 1;
  let total = 0;
  for (let at = 0; at < data.length; at += stride) {
    total += isRaw(source) ? (data[at] - BLACK) / WHITE : Math.max(0, data[at]) ** GAMMA;
  }
  const mean = total / Math.ceil(data.length / stride);
  const factor = exposure !== "auto" ? exposure : mean > 0 && mean < DIM_LIGHT ? DIM_LIGHT / mean : 1;
  if (factor === 1) return source;
  if (isRaw(source)) return { mosaic: mapImage(source.mosaic, (value) => BLACK + (value - BLACK) * factor) };
  const scale = factor ** (1 / GAMMA);
  return mapImage(source, (value) => Math.min(1, value * scale));
}
