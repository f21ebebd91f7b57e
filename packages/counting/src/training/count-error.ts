import { METRICS, type Metric, type Outputs, type tf, z } from "treadle";

/** Errors of counts, averaged over images. */
export type CountScores = {
  MAE: number;
  RMSE: number;
  /** The error as a share of the true count. An image with no objects adds 0. */
  NAE: number;
};

type Sums = { images: number; absolute: number; squared: number; relative: number };

const nothing = (): Sums => ({ images: 0, absolute: 0, squared: 0, relative: 0 });

/** The metric that compares `outputs.count` with the batch's `count`. */
export class CountError implements Metric<{ count: tf.Tensor }, Sums> {
  #sums = nothing();

  reset(): void {
    this.#sums = nothing();
  }

  update(batch: { count: tf.Tensor }, outputs: Outputs): void {
    if (!batch.count || !outputs.count)
      throw new TypeError("CountError needs `count` in the batch and in the outputs.");
    this.add(outputs.count.dataSync(), batch.count.dataSync());
  }

  /** Takes in the counts of some images. */
  add(predicted: ArrayLike<number>, truth: ArrayLike<number>): this {
    if (predicted.length !== truth.length) {
      throw new RangeError(`Expected as many predictions as true counts; got ${predicted.length} and ${truth.length}.`);
    }
    for (let at = 0; at < truth.length; at++) {
      const error = Math.abs(predicted[at] - truth[at]);
      this.merge({ images: 1, absolute: error, squared: error ** 2, relative: truth[at] > 0 ? error / truth[at] : 0 });
    }
    return this;
  }

  stateDict(): Sums {
    return { ...this.#sums };
  }

  merge(other: Sums): void {
    for (const key of Object.keys(this.#sums) as (keyof Sums)[]) this.#sums[key] += other[key];
  }

  compute(): CountScores {
    const { images, absolute, squared, relative } = this.#sums;
    return { MAE: absolute / images, RMSE: Math.sqrt(squared / images), NAE: relative / images };
  }
}

/** MAE, RMSE and NAE of predicted counts. */
export function countScores(predicted: ArrayLike<number>, truth: ArrayLike<number>): CountScores {
  return new CountError().add(predicted, truth).compute();
}

declare module "treadle" {
  interface MetricTypes {
    CountError: Record<never, never>;
  }
}

METRICS.register("CountError", z.object({}), () => new CountError());
