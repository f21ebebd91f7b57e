import { tf } from "@treadle/engine";
import type { NamedWeight } from "./model.js";
import { originOf } from "./stock-layers.js";

type Penalty = () => tf.Tensor;

/**
 * Runs `body`, and gives with its result the penalties of the regularizers of those tfjs layers that hold a trainable
 * one of `weights`. A penalty that `body` computed itself, as `model.calculateLosses()` does, is left out.
 */
export function withPenalties<T>(weights: readonly NamedWeight[], body: () => T): [result: T, penalties: tf.Tensor[]] {
  const lists = new Map<Penalty[], Penalty[]>();
  for (const weight of weights) {
    const losses = originOf(weight.variable)?.layer.losses;
    if (losses?.length && weight.trainable) lists.set(losses, [...losses]);
  }
  const due = new Set([...lists.values()].flat());
  for (const [live, penalties] of lists) {
    const noting = penalties.map((penalty) => () => {
      due.delete(penalty);
      return penalty();
    });
    Object.assign(live, noting);
  }
  try {
    return [body(), [...due].map((penalty) => tf.sum(penalty()))];
  } finally {
    for (const [live, penalties] of lists) Object.assign(live, penalties);
  }
}

/** Applies the constraint, such as `kernelConstraint`, that a tfjs layer has for `variable`, if there is one. */
export function constrain(variable: tf.Variable): void {
  const { constraint } = (originOf(variable)?.weight ?? {}) as { constraint?: { apply(x: tf.Tensor): tf.Tensor } };
  if (constraint) tf.tidy(() => variable.assign(constraint.apply(variable)));
}
