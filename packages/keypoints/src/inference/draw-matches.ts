import { drawCircle, drawLine, type Image, imageGrid, type Point, toChannels } from "treadle/media";
import { type GroundTruth, type Match, matchingAccuracy } from "./matching.js";

/** Options of {@link drawMatches}. */
export interface DrawMatchesOptions {
  /** With it, right matches are green, wrong ones red, and those of unknown truth grey. Without it all are yellow. */
  truth?: GroundTruth;
  /** In pixels. Default 3. */
  tolerance?: number;
  /** The most matches that get a line, spread evenly over the list; all get dots. Default 100. */
  lines?: number;
}

/** The two images side by side, with their matches. */
export function drawMatches(
  image0: Image,
  image1: Image,
  matches: readonly Pick<Match, "point0" | "point1">[],
  { truth, tolerance = 3, lines = 100 }: DrawMatchesOptions = {},
): Image {
  const gap = 8;
  const sheet = imageGrid([toChannels(image0, 3), toChannels(image1, 3)], { columns: 2, gap });
  const errors = truth && matchingAccuracy(matches, truth, { tolerance }).errors;
  const colorOf = (error: number): string =>
    Number.isNaN(error) ? "#909090" : error <= tolerance ? "#00e000" : "#ff2020";
  const linesUpTo = (at: number): number => Math.floor((at * lines) / matches.length);
  for (const [at, { point0, point1 }] of matches.entries()) {
    const color = errors ? colorOf(errors[at]) : "#ffe000";
    const moved: Point = [point1[0] + image0.shape[1] + gap, point1[1]];
    if (linesUpTo(at + 1) > linesUpTo(at)) drawLine(sheet, point0, moved, { color, opacity: 0.6 });
    for (const point of [point0, moved]) drawCircle(sheet, point, { color, radius: 2, filled: true });
  }
  return sheet;
}
