import { ConfigError, METRICS, type Metric, type Outputs, parseOptions, z } from "treadle";
import { SpatialIndex } from "treadle/data";
import type { PointBatch } from "../backbones/backbone.js";

/** Options of {@link MeanIoU}. */
export interface MeanIoUOptions {
  /** How many classes there are, or their names. */
  classes: number | readonly string[];
  /** A true label that is left out. -1 by default. */
  ignoreIndex?: number;
  /** Adds the scores `IoU/NAME` and `Acc/NAME` for each class. False by default. */
  perClass?: boolean;
}

export const classesOption = z.union([
  z
    .int()
    .min(2)
    .max(2 ** 16),
  z
    .array(z.coerce.string())
    .min(2)
    .refine((names) => new Set(names).size === names.length, "expected different names"),
]);

const metricOptions = z.strictObject({
  classes: classesOption,
  ignoreIndex: z.int().default(-1),
  perClass: z.boolean().default(false),
});

/** For each class: the points that are right, that truly belong to it, and that are predicted as it. */
export type ClassCounts = Record<"right" | "labelled" | "predicted", number[]>;

export function classNames(classes: MeanIoUOptions["classes"]): readonly string[] {
  return typeof classes === "number" ? Array.from({ length: classes }, (_, label) => String(label)) : classes;
}

/** The first of the largest values in each row. */
export function argMaxRows(values: ArrayLike<number>, width: number): Int32Array {
  const best = new Int32Array(values.length / width);
  for (let row = 0, at = 0; row < best.length; row++, at += width) {
    for (let each = 1; each < width; each++) if (values[at + each] > values[at + best[row]]) best[row] = each;
  }
  return best;
}

/** `mIoU`, `mAcc` and `allAcc` as Pointcept has them: the means run over all classes, so an absent class counts as 0. */
export class MeanIoU implements Metric<PointBatch, ClassCounts> {
  readonly #names: readonly string[];
  readonly #options: z.output<typeof metricOptions>;
  #counts: ClassCounts = { right: [], labelled: [], predicted: [] };

  constructor(options: MeanIoUOptions) {
    this.#options = parseOptions(metricOptions, options, "MeanIoU");
    this.#names = classNames(this.#options.classes);
    this.reset();
  }

  reset(): void {
    const zeros = (): number[] => this.#names.map(() => 0);
    this.#counts = { right: zeros(), labelled: zeros(), predicted: zeros() };
  }

  /** Counts predicted classes against true ones. Targets past the last prediction are not read. */
  add(predictions: ArrayLike<number>, targets: ArrayLike<number>): void {
    const { right, labelled, predicted } = this.#counts;
    const { ignoreIndex } = this.#options;
    for (let point = 0; point < predictions.length; point++) {
      const [prediction, target] = [predictions[point], targets[point]];
      if (target === ignoreIndex) continue;
      if (labelled[target] === undefined || predicted[prediction] === undefined) {
        throw new ConfigError(
          `MeanIoU: expected classes from 0 to ${right.length - 1}, or the label ${ignoreIndex} to ignore; got the ` +
            `label ${target} and the prediction ${prediction}. Set \`classes\` or \`ignoreIndex\`.`,
        );
      }
      labelled[target]++;
      predicted[prediction]++;
      if (prediction === target) right[target]++;
    }
  }

  /** Where the batch has `originCoord`, each original point takes the prediction of its nearest sampled point. */
  update({ coord, offset, segment, originCoord, originSegment, originOffset }: PointBatch, { logits }: Outputs): void {
    if (!logits) throw new ConfigError("MeanIoU: computeLoss must give outputs: { logits }.");
    const all = argMaxRows(logits.dataSync(), logits.shape.at(-1) ?? 1);
    const offsets = offset?.dataSync();
    const predictions = all.subarray(0, offsets?.at(-1));
    if (originCoord && originSegment) {
      const points = { data: coord.dataSync().subarray(0, 3 * predictions.length), shape: [predictions.length, 3] };
      const queries = { data: originCoord.dataSync(), shape: originCoord.shape };
      const { indices } = new SpatialIndex(points, { offsets }).nearest(queries, { offsets: originOffset?.dataSync() });
      this.add(
        indices.map((point) => predictions[point]),
        originSegment.dataSync(),
      );
    } else if (segment) this.add(predictions, segment.dataSync());
  }

  stateDict(): ClassCounts {
    return structuredClone(this.#counts);
  }

  merge(other: ClassCounts): void {
    for (const kind of ["right", "labelled", "predicted"] as const) {
      this.#counts[kind] = this.#counts[kind].map((count, label) => count + other[kind][label]);
    }
  }

  compute(): Record<string, number> {
    const { right, labelled, predicted } = this.#counts;
    const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
    const iou = right.map((count, label) => count / (labelled[label] + predicted[label] - count + 1e-10));
    const accuracy = right.map((count, label) => count / (labelled[label] + 1e-10));
    const ofClasses = this.#names.flatMap((name, label) => [
      [`IoU/${name}`, iou[label]],
      [`Acc/${name}`, accuracy[label]],
    ]);
    return {
      mIoU: sum(iou) / iou.length,
      mAcc: sum(accuracy) / iou.length,
      allAcc: sum(right) / (sum(labelled) + 1e-10),
      ...(this.#options.perClass && Object.fromEntries(ofClasses)),
    };
  }
}

declare module "treadle" {
  interface MetricTypes {
    MeanIoU: MeanIoUOptions;
  }
}

METRICS.register("MeanIoU", metricOptions, (options) => new MeanIoU(options));
