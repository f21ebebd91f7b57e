import { ConfigError, parseOptions, z } from "@treadle/core";
import type { Outputs } from "../trainer/loss-result.js";
import { METRICS, type Metric } from "./metric.js";
import { argMax, forEachPrediction, type PredictionOptions, predictionOptions } from "./predictions.js";

/** Options of {@link ConfusionMatrix}. */
export interface ConfusionMatrixOptions extends PredictionOptions {
  /** At most 4096. */
  classes: number;
}

const confusionOptions = predictionOptions.extend({ classes: z.int().min(2).max(4096) });

/**
 * Counts each pair of true and predicted class. Its scores are `precision`, `recall` and `f1`, each a plain mean over
 * the classes that occur as a label or a prediction. Pass an instance to read `matrix` after an evaluation.
 */
export class ConfusionMatrix implements Metric<unknown, number[][]> {
  readonly #options: z.output<typeof confusionOptions>;
  /** `matrix[label][prediction]`. */
  matrix: number[][] = [];

  constructor(options: ConfusionMatrixOptions) {
    this.#options = parseOptions(confusionOptions, options, "ConfusionMatrix");
    this.reset();
  }

  reset(): void {
    const { classes } = this.#options;
    this.matrix = Array.from({ length: classes }, () => new Array<number>(classes).fill(0));
  }

  update(batch: unknown, outputs: Outputs): void {
    forEachPrediction({ batch, outputs }, this.#options, (scores, label) => {
      if (scores.length !== this.matrix.length) {
        throw new ConfigError(
          `ConfusionMatrix.classes is ${this.matrix.length}, but the model scores ${scores.length} classes.`,
        );
      }
      this.matrix[label][argMax(scores)]++;
    });
  }

  stateDict(): number[][] {
    return this.matrix.map((row) => [...row]);
  }

  merge(matrix: number[][]): void {
    this.matrix = this.matrix.map((row, label) => row.map((count, prediction) => count + matrix[label][prediction]));
  }

  compute(): Record<string, number> {
    const present = this.matrix
      .map((row, label) => ({
        right: row[label],
        labelled: row.reduce((sum, count) => sum + count, 0),
        predicted: this.matrix.reduce((sum, other) => sum + other[label], 0),
      }))
      .filter(({ labelled, predicted }) => labelled + predicted > 0);
    const mean = (score: (counts: (typeof present)[number]) => number): number =>
      present.reduce((sum, counts) => sum + (score(counts) || 0), 0) / Math.max(1, present.length);
    return {
      precision: mean(({ right, predicted }) => right / predicted),
      recall: mean(({ right, labelled }) => right / labelled),
      f1: mean(({ right, labelled, predicted }) => (2 * right) / (labelled + predicted)),
    };
  }
}

declare module "./metric.js" {
  interface MetricTypes {
    ConfusionMatrix: ConfusionMatrixOptions;
  }
}

METRICS.register("ConfusionMatrix", confusionOptions, (options) => new ConfusionMatrix(options));
