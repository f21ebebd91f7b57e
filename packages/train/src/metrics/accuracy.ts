import { parseOptions, z } from "@treadle/core";
import type { Outputs } from "../trainer/loss-result.js";
import { METRICS, type Metric } from "./metric.js";
import { forEachPrediction, type PredictionOptions, predictionOptions } from "./predictions.js";

/** Options of {@link Accuracy}. */
export interface AccuracyOptions extends PredictionOptions {
  /** A row is right when its label is among the `k` best scores; ties go to the lower label. Default 1. */
  k?: number;
  /** The score's name. Default "accuracy", or "top5" and the like. */
  name?: string;
}

const accuracyOptions = predictionOptions.extend({ k: z.int().positive().default(1), name: z.string().optional() });

/** Top-k accuracy. */
export class Accuracy implements Metric<unknown, { right: number; rows: number }> {
  readonly #options: z.output<typeof accuracyOptions>;
  #right = 0;
  #rows = 0;

  constructor(options: AccuracyOptions = {}) {
    this.#options = parseOptions(accuracyOptions, options, "Accuracy");
  }

  reset(): void {
    this.#right = 0;
    this.#rows = 0;
  }

  update(batch: unknown, outputs: Outputs): void {
    forEachPrediction({ batch, outputs }, this.#options, (scores, label) => {
      let ahead = 0;
      for (let other = 0; other < scores.length; other++) {
        if (scores[other] > scores[label] || (scores[other] === scores[label] && other < label)) ahead++;
      }
      if (ahead < this.#options.k && !Number.isNaN(scores[label])) this.#right++;
      this.#rows++;
    });
  }

  stateDict(): { right: number; rows: number } {
    return { right: this.#right, rows: this.#rows };
  }

  merge({ right, rows }: { right: number; rows: number }): void {
    this.#right += right;
    this.#rows += rows;
  }

  compute(): Record<string, number> {
    const { k, name = k === 1 ? "accuracy" : `top${k}` } = this.#options;
    return { [name]: this.#right / Math.max(1, this.#rows) };
  }
}

declare module "./metric.js" {
  interface MetricTypes {
    Accuracy: AccuracyOptions;
    TopKAccuracy: AccuracyOptions & { k: number };
  }
}

METRICS.register("Accuracy", accuracyOptions, (options) => new Accuracy(options));
METRICS.register("TopKAccuracy", accuracyOptions.extend({ k: z.int().positive() }), (options) => new Accuracy(options));
