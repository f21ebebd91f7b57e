import { z } from "treadle";
import { type SelectionOptions, selectionOptions, TRAINING_SELECTION } from "../inference/select-keypoints.js";
import { type DetectorLossOptions, detectorLossOptions } from "../losses/detector-loss.js";
import { type NeighborhoodOptions, neighborhoodShape, withOrderedRadii } from "../losses/neighborhoods.js";
import { type ReliabilityLossOptions, reliabilityShape } from "../losses/reliability-loss.js";
import { type NoiseParameters, noiseShape } from "../sensor/noise.js";
import { type Isp, ispSchema } from "../sensor/raw.js";

/** 1: the detector loss. 2: the reliability loss too. 3: clean and noisy images, with the noise-robust losses. */
export type Stage = 1 | 2 | 3;

/** What `KeypointTrainer` takes beside a trainer's options. */
export interface KeypointOptions {
  /** One stage for the whole run, or the steps after which stages 2 and 3 begin. Default `[160000, 220000]`. */
  stage?: Stage | readonly [second: number, third: number];
  /** Change each training image's brightness, contrast and sharpness at random. Default true. */
  augment?: boolean;
  /** Stage 3's noise: on, off, or with some parameters fixed. Default true. */
  noise?: boolean | Partial<NoiseParameters>;
  /** The step of the run by which the darkening has grown to its full size. 0 means from the start. Default 1. */
  noiseRampSteps?: number;
  /** Default: `identityIsp`. */
  isp?: Isp;
  /** How far two depths of a point may differ before it counts as occluded. Default 0.05. */
  depthTolerance?: number;
  detector?: DetectorLossOptions;
  /** `queries` is 1,200 by default in stage 2, and 1,500 in stage 3. */
  neighborhoods?: NeighborhoodOptions;
  /** `base` and `plain` are for stage 2 alone. */
  reliability?: ReliabilityLossOptions;
  /** The keypoints of stage 3's score loss and of the pictures. Defaults: `count` 512, `threshold` -1, `edgeThreshold` 10. */
  keypoints?: SelectionOptions;
}

const step = z.int().min(0);

export const keypointOptions = z.object({
  stage: z
    .union([
      z.literal([1, 2, 3]),
      z
        .tuple([step, step])
        .refine(([second, third]) => second <= third, "expected stage 2 to begin no later than stage 3"),
    ])
    .default([160_000, 220_000]),
  augment: z.boolean().default(true),
  noise: z.union([z.boolean(), z.strictObject(noiseShape)]).default(true),
  noiseRampSteps: step.default(1),
  isp: ispSchema.optional(),
  depthTolerance: z.number().positive().default(0.05),
  detector: detectorLossOptions.prefault({}),
  neighborhoods: withOrderedRadii(z.strictObject(neighborhoodShape)).prefault({}),
  reliability: z.strictObject(reliabilityShape).prefault({}),
  keypoints: selectionOptions(TRAINING_SELECTION).prefault({}),
});

/** The options with their defaults. */
export interface KeypointSettings extends Required<Omit<KeypointOptions, "isp">>, Pick<KeypointOptions, "isp"> {
  neighborhoods: NeighborhoodOptions & { border: number };
}
