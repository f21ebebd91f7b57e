import { join } from "node:path";
import {
  drawMatches,
  extractKeypoints,
  type KeypointModel,
  matchingAccuracy,
  matchKeypoints,
  type RawImage,
  rawToRgb,
} from "treadle/keypoints";
import { type Image, writeImage } from "treadle/media";
import { KEYPOINTS, type TestPair } from "./test-pairs.js";

/** Means over the draws of the noise. */
interface Score {
  accuracy: number;
  correct: number;
  judged: number;
}

/** By test pair. */
export type Figures = Record<string, { clean: Score; dark: Score }>;

/** Matches each pair, clean and dark. Before stage 2 the confidence is untrained, and should not be used. */
export async function scoreNetwork(
  model: KeypointModel,
  pairs: readonly TestPair[],
  { useConfidence, picturesIn }: { useConfidence: boolean; picturesIn?: string },
): Promise<Figures> {
  async function score({ name, truth }: TestPair, light: string, draws: (Image | RawImage)[][]): Promise<Score> {
    const mean = { accuracy: 0, correct: 0, judged: 0 };
    for (const images of draws) {
      const [first, second] = images.map((image) =>
        extractKeypoints(model, image, { count: KEYPOINTS, threshold: 0, useConfidence }),
      );
      const matches = matchKeypoints(first, second);
      const result = matchingAccuracy(matches, truth);
      for (const key of ["accuracy", "correct", "judged"] as const) mean[key] += result[key] / draws.length;
      if (picturesIn === undefined || images !== draws[0]) continue;
      const [left, right] = images.map((image) => ("mosaic" in image ? rawToRgb(image) : image));
      await writeImage(
        join(picturesIn, `${name}-${light}.png`),
        drawMatches(left, right, matches, { truth, lines: 60 }),
      );
    }
    return mean;
  }
  const figures: Figures = {};
  for (const pair of pairs) {
    figures[pair.name] = {
      clean: await score(pair, "clean", [pair.clean]),
      dark: await score(pair, "dark", pair.dark),
    };
  }
  return figures;
}
