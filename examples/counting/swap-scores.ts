// Whether the exemplars decide what is counted. Each test scene was counted once for each of its classes.
import type { CountingTest } from "treadle/counting";

const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

export function swapScores(images: CountingTest["images"]): Record<string, number> {
  const scenes = new Map<string, CountingTest["images"]>();
  for (const image of images) {
    const scene = image.name.replace(/-[^-]*$/, "");
    scenes.set(scene, [...(scenes.get(scene) ?? []), image]);
  }
  // A swap keeps the picture, and takes the exemplars from one class to another whose count differs.
  const swaps = [...scenes.values()].flatMap((classes) =>
    classes.flatMap((from) => classes.filter((to) => to.count !== from.count).map((to) => ({ from, to }))),
  );
  const toNew = swaps.map(({ to }) => Math.abs(to.prediction - to.count));
  const toOld = swaps.map(({ from, to }) => Math.abs(to.prediction - from.count));
  const trueChange = swaps.map(({ from, to }) => to.count - from.count);
  const change = swaps.map(({ from, to }) => to.prediction - from.prediction);
  const evenSplit = [...scenes.values()].flatMap((classes) => {
    const share = mean(classes.map(({ count }) => count));
    return classes.map(({ count }) => Math.abs(share - count));
  });
  return {
    swaps: swaps.length,
    // After a swap, the distance to the new class's count and to the old class's.
    swapMAE: mean(toNew),
    swapMAEToOldClass: mean(toOld),
    // A model that ignores its exemplars gets 0.5 at most for the first, and 0 for the second. A perfect one gets 1.
    swapAccuracy: mean(toNew.map((error, at) => Number(error < toOld[at]))),
    swapSlope: mean(change.map((value, at) => value * trueChange[at])) / mean(trueChange.map((value) => value ** 2)),
    // Knowing the exact total, and dividing it by the number of classes.
    evenSplitMAE: mean(evenSplit),
  };
}
