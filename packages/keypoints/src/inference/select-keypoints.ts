import { ConfigError, parseOptions, tf, z } from "treadle";

/** Which pixels of a score map are keypoints. The defaults given here are those of {@link selectKeypoints}. */
export interface SelectionOptions {
  /** The most keypoints of an image. Default 256. */
  count?: number;
  /** A score must be above this. Default 0. */
  threshold?: number;
  /** The largest ratio of the two curvatures, as in SIFT: more is an edge. 0, the default, turns the test off. */
  edgeThreshold?: number;
  /** The odd side of the window that a keypoint is the maximum of. 0 turns that off. Default 3. */
  nmsSize?: number;
  /** Pixels kept free along each edge. Default 5. */
  border?: number;
}

type Selection = Required<SelectionOptions>;
type SelectionShape = { [Key in keyof Selection]: z.ZodDefault<z.ZodNumber> };

export const TRAINING_SELECTION = { count: 512, threshold: -1, edgeThreshold: 10 };

export function selectionOptions({ count = 256, threshold = 0, edgeThreshold = 0 } = {}): z.ZodObject<SelectionShape> {
  return z.strictObject({
    count: z.int().positive().default(count),
    threshold: z.number().default(threshold),
    edgeThreshold: z.number().min(0).default(edgeThreshold),
    nmsSize: z
      .int()
      .min(0)
      .max(255)
      .refine((size) => size === 0 || size % 2 === 1, "expected an odd number, or 0")
      .default(3),
    border: z.int().min(0).default(5),
  });
}

const defaultOptions = selectionOptions();

/** The `count` best pixels of each map, in tensors of a fixed shape. `kept` is false for those that fail a test. */
export function bestPixels(maps: tf.Tensor, options: Selection): Record<"indices" | "scores" | "kept", tf.Tensor> {
  const { count, threshold, edgeThreshold, nmsSize, border } = options;
  if (maps.rank !== 4 || maps.shape[3] !== 1) {
    throw new ConfigError(`Expected score maps of the shape [batch, height, width, 1]; got [${maps.shape}].`);
  }
  const [batch, height, width] = maps.shape;
  const inside = (size: number): tf.Tensor =>
    tf.tensor1d(
      Array.from({ length: size }, (_, at) => at >= border && at < size - border),
      "bool",
    );
  let passes = tf.logicalAnd(inside(height).reshape([1, height, 1, 1]), inside(width).reshape([1, 1, width, 1]));
  passes = maps.greater(threshold).logicalAnd(passes);
  if (nmsSize > 0) passes = passes.logicalAnd(maps.equal(tf.maxPool(maps as tf.Tensor4D, nmsSize, 1, "same")));
  if (edgeThreshold > 0) passes = passes.logicalAnd(isOffEdges(maps, edgeThreshold));
  const candidates = tf.where(passes, maps, Number.NEGATIVE_INFINITY).reshape([batch, height * width]);
  const { values, indices } = tf.topk(candidates, Math.min(count, height * width));
  return { indices, scores: values, kept: values.greater(Number.NEGATIVE_INFINITY) };
}

function isOffEdges(maps: tf.Tensor, ratio: number): tf.Tensor {
  const step = 3;
  const padded = tf.pad(maps, [
    [0, 0],
    [step, step],
    [step, step],
    [0, 0],
  ]);
  const at = (down: number, across: number): tf.Tensor =>
    padded.slice([0, step * (1 + down), step * (1 + across), 0], maps.shape);
  const rows = at(-1, 0).sub(maps.mul(2)).add(at(1, 0));
  const columns = at(0, -1).sub(maps.mul(2)).add(at(0, 1));
  const mixed = at(-1, -1).sub(at(-1, 1)).sub(at(1, -1)).add(at(1, 1)).div(4);
  const determinant = rows.mul(columns).sub(mixed.square());
  const curved = rows
    .add(columns)
    .square()
    .div(determinant)
    .lessEqual((ratio + 1) ** 2 / ratio);
  return determinant.greater(0).logicalAnd(curved);
}

/** The keypoints of one score map, best first. */
export interface SelectedKeypoints {
  positions: [row: number, column: number][];
  scores: number[];
}

/** The keypoints of score maps of [batch, height, width, 1]: one list for each image, each of its own length. */
export function selectKeypoints(maps: tf.Tensor, options: SelectionOptions = {}): SelectedKeypoints[] {
  const selection = parseOptions(defaultOptions, options, "selectKeypoints");
  const best = tf.tidy(() => bestPixels(maps, selection));
  try {
    const [indices, scores] = [best.indices.arraySync(), best.scores.arraySync()] as number[][][];
    const width = maps.shape[2] as number;
    return scores.map((all, image) => {
      const found = all.filter((score) => score > Number.NEGATIVE_INFINITY);
      const pixels = indices[image].slice(0, found.length);
      return { positions: pixels.map((pixel) => [Math.floor(pixel / width), pixel % width]), scores: found };
    });
  } finally {
    tf.dispose(best);
  }
}
