import { tf } from "@treadle/engine";
import { check, checkOptions } from "../checks.js";

/** The options of every loss. */
export interface LossOptions<WithWeight extends boolean = boolean> {
  /** Default `"mean"`. A mean over nothing is 0. */
  reduction?: "mean" | "sum" | "none";
  /** Return `{ loss, weight }`, which `computeLoss` can return as it is. Only for a mean. */
  withWeight?: WithWeight;
}

/** A mean, and what it was taken over. With it, micro-batches and processes combine into the whole batch's mean. */
export type WeightedLoss = { loss: tf.Scalar; weight: tf.Scalar };

/** A tensor, or with `withWeight: true` a {@link WeightedLoss}. */
export type LossResult<WithWeight extends boolean> = WithWeight extends true ? WeightedLoss : tf.Tensor;

/** A loss before its reduction. `total` is what a mean divides by: by default, the number of values. */
export interface Unreduced {
  values: tf.Tensor;
  total?: tf.Scalar | number;
}

/** Checks `options` (a loss's own keys are `known`), runs `compute` in a tidy, and reduces what it gives. */
export function reduceLoss<WithWeight extends boolean>(
  name: string,
  options: LossOptions<WithWeight>,
  known: readonly string[],
  compute: () => Unreduced,
): LossResult<WithWeight> {
  checkOptions(name, options, [...known, "reduction", "withWeight"]);
  const { reduction = "mean", withWeight } = options;
  check(["mean", "sum", "none"].includes(reduction), `${name}: reduction`, '"mean", "sum" or "none"', reduction);
  check(!withWeight || reduction === "mean", `${name}: reduction`, "a mean, to go with withWeight", reduction);
  return tf.tidy(() => {
    const { values, total = values.size } = compute();
    if (reduction === "none") return values;
    const sum = tf.sum(values);
    if (reduction === "sum") return sum;
    const divisor = typeof total === "number" ? total || 1 : tf.add(total, tf.cast(tf.equal(total, 0), "float32"));
    const loss = tf.div(sum, divisor);
    return withWeight ? { loss, weight: typeof total === "number" ? tf.scalar(total) : total } : loss;
  }) as LossResult<WithWeight>;
}

export function checkTensors(name: string, input: tf.Tensor, target: tf.Tensor): void {
  check(input instanceof tf.Tensor, name, "a tensor as the prediction", input);
  check(target instanceof tf.Tensor, name, "a tensor as the target", target);
  check(input.dtype === "float32", name, "a float32 prediction", input, "The prediction comes first, then the target.");
}

export function toFloat(values: tf.Tensor | readonly number[] | Float32Array | number): tf.Tensor {
  if (!(values instanceof tf.Tensor)) return tf.tensor(values as number[], undefined, "float32");
  return values.dtype === "float32" ? values : tf.cast(values, "float32");
}
