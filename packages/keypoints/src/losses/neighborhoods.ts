import { parseOptions, type Rng, z } from "treadle";
import type { Correspondences, MapSize } from "../geometry.js";
import { checkCorrespondences, drawIndices, forkRng, pickPositions, rngSchema } from "./draw.js";

/** Options of {@link sampleNeighborhoods}. Distances are in pixels. */
export interface NeighborhoodOptions {
  /** The most queries drawn from a pair, and the most distractors; up to 8,192. Default 1,200. */
  queries?: number;
  /** Offsets up to this length are positive. Default 3. */
  positiveRadius?: number;
  /** Offsets from this length up to `radius` are negative. Default 5. */
  negativeRadius?: number;
  /** Default 7. */
  radius?: number;
  /** The step between offsets. Default 1. */
  spacing?: number;
  /** Queries keep this far from the edges of image 0. Default 16. */
  border?: number;
  /** Also rank each query against points drawn from all pairs of the batch. Default true. */
  distractors?: boolean;
}

/** The points at which a batch's descriptors are ranked. Positions are (row, column), `slots` of them for each pair. */
export interface Neighborhoods extends MapSize {
  slots: number;
  /** How many of each pair's slots are filled. */
  count: number;
  /** In image 0. */
  queries: Float64Array;
  /** Where the queries fall in image 1. */
  matches: Float64Array;
  /** In image 1. */
  distractors: Float64Array | undefined;
  positiveOffsets: [row: number, column: number][];
  negativeOffsets: [row: number, column: number][];
  /** A distractor nearer than this to a query's match scores 0. */
  negativeRadius: number;
}

export const neighborhoodShape = {
  queries: z.int().min(1).max(8192).optional(),
  positiveRadius: z.int().min(0).default(3),
  negativeRadius: z.int().min(1).default(5),
  radius: z.int().min(1).max(32).default(7),
  spacing: z.int().min(1).default(1),
  border: z.int().min(1).default(16),
  distractors: z.boolean().default(true),
};

/** Adds the order that the radii must keep to a schema that has them. */
export function withOrderedRadii<Schema extends z.ZodType<Required<Omit<NeighborhoodOptions, "queries">>>>(
  schema: Schema,
): Schema {
  return schema.superRefine(({ positiveRadius, negativeRadius, radius, border }, context) => {
    if (positiveRadius < negativeRadius && negativeRadius <= radius && radius <= border) return;
    const input = [positiveRadius, negativeRadius, radius, border].join(", ");
    context.addIssue({
      code: "custom",
      message: "expected positiveRadius < negativeRadius <= radius <= border",
      input,
    });
  });
}

const side = z.int().positive();
const samplerOptions = withOrderedRadii(
  z.strictObject({ ...neighborhoodShape, height: side, width: side, rng: rngSchema.optional() }),
);

/**
 * R2D2's neighbourhood sampler (Revaud et al., 2019). It draws queries and distractors for score maps of `height` by
 * `width`, and cuts every pair to the smallest count in the batch.
 */
export function sampleNeighborhoods(
  correspondences: readonly Correspondences[],
  options: NeighborhoodOptions & MapSize & { rng?: Rng },
): Neighborhoods {
  const parsed = parseOptions(samplerOptions, options, "sampleNeighborhoods");
  const { queries: slots = 1200, height, width, border, negativeRadius, rng = forkRng() } = parsed;
  checkCorrespondences("sampleNeighborhoods", correspondences);
  const inner = correspondences.map(({ positions0 }) => {
    const kept: number[] = [];
    for (let at = 0; at < positions0.length; at += 2) {
      const row = positions0[at];
      const column = positions0[at + 1];
      if (row >= border && row < height - border && column >= border && column < width - border) kept.push(at / 2);
    }
    return kept;
  });
  const count = Math.min(slots, ...inner.map(({ length }) => length));
  const draw = (): number[][] => inner.map((kept) => drawIndices(rng, kept.length, count).map((at) => kept[at]));
  const chosen = draw();
  const targets = correspondences.map(({ positions1 }) => positions1);
  return {
    height,
    width,
    slots,
    count,
    queries: pickPositions(
      correspondences.map(({ positions0 }) => positions0),
      chosen,
      slots,
    ),
    matches: pickPositions(targets, chosen, slots),
    distractors: parsed.distractors ? pickPositions(targets, draw(), slots) : undefined,
    positiveOffsets: offsetsBetween(0, parsed.positiveRadius, parsed.spacing),
    negativeOffsets: offsetsBetween(negativeRadius, parsed.radius, parsed.spacing),
    negativeRadius,
  };
}

function offsetsBetween(shortest: number, longest: number, spacing: number): [number, number][] {
  const offsets: [number, number][] = [];
  const reach = Math.floor(longest / spacing) * spacing;
  for (let row = -reach; row <= reach; row += spacing) {
    for (let column = -reach; column <= reach; column += spacing) {
      const squared = row * row + column * column;
      if (squared >= shortest ** 2 && squared <= longest ** 2) offsets.push([row, column]);
    }
  }
  return offsets;
}
