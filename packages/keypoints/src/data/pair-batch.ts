import { COLLATES, ConfigError, z } from "treadle";
import type { PosedPair } from "../geometry.js";
import { checkImage } from "../sensor/raw.js";

/** A batch of `KeypointTrainer`. It stays on the host, since what is made of it depends on the step. */
export interface PairBatch {
  pairs: PosedPair[];
}

const LENGTHS = { originalSize0: 2, originalSize1: 2, intrinsics0: 9, intrinsics1: 9, pose: 12 } as const;

/** The pairs of a batch, after checking what a user's own dataset may get wrong. */
export function checkPairs({ pairs }: PairBatch): PosedPair[] {
  if (!Array.isArray(pairs))
    throw new ConfigError('data.collate: expected batches of { pairs }. Leave it out, or set it to "PairBatch".');
  for (const pair of pairs) {
    for (const field of ["depth0", "depth1"] as const) checkImage(`A pair's ${field}`, pair[field], 1);
    for (const field of ["image0", "image1"] as const) {
      checkImage(`A pair's ${field}`, pair[field], 3);
      if (String(pair[field].shape) === String(pairs[0].image0.shape)) continue;
      throw new ConfigError(
        `A pair's ${field}: expected the shape of the batch's first image, [${pairs[0].image0.shape}]; got [${pair[field].shape}]. Resize it.`,
      );
    }
    for (const [field, length] of Object.entries(LENGTHS)) {
      const given = pair[field as keyof typeof LENGTHS];
      if (given?.length === length && given.every(Number.isFinite)) continue;
      throw new ConfigError(
        `A pair's ${field}: expected a flat list of ${length} finite numbers; got ${JSON.stringify(given)?.slice(0, 200)}.`,
      );
    }
  }
  return pairs;
}

declare module "treadle" {
  interface CollateTypes {
    PairBatch: object;
  }
}

COLLATES.register("PairBatch", z.object({}), () => (pairs: PosedPair[]) => ({ pairs }));
