import { tf } from "@treadle/engine";
import { mapTensors } from "@treadle/nn";
import { type ComputedLoss, checkWeight, type Outputs } from "./loss-result.js";

/** The numbers of one piece of a batch. */
export interface Reading {
  weight: number;
  /** The loss and each metric. */
  values: Record<string, number>;
}

/** A `computeLoss` result that has outlived the tidy scope it was made in, until its numbers are read. */
export class HeldLoss {
  readonly #numbers: (number | tf.Tensor)[];
  readonly #names: string[];
  readonly #outputs: Outputs;

  constructor({ loss, weight, metrics = {}, outputs = {} }: ComputedLoss, samples: number) {
    // Clones, since any of these may be a tensor that the user goes on owning.
    const hold = (tensor: tf.Tensor): tf.Tensor => tf.keep(tf.clone(tensor));
    this.#names = ["loss", ...Object.keys(metrics)];
    this.#numbers = [weight ?? samples, loss, ...Object.values(metrics)].map((value) =>
      typeof value === "number" ? value : hold(value),
    );
    this.#outputs = mapTensors(outputs, hold);
  }

  /** Reads all the numbers, and `extra`, a scalar that is disposed here, with them. */
  read(extra?: tf.Tensor): Reading & { extra: number } {
    const numbers = [...this.#numbers, extra ?? 0];
    const tensors = numbers.filter((value) => typeof value !== "number");
    try {
      const data = readScalars(tensors);
      let next = 0;
      const all = numbers.map((value) => (typeof value === "number" ? value : data[next++]));
      const values: Record<string, number> = {};
      for (const [index, name] of this.#names.entries()) values[name] = all[index + 1];
      return { weight: checkWeight(all[0]), values, extra: all[all.length - 1] };
    } finally {
      tf.dispose(tensors);
    }
  }

  /** Hands the outputs over, unmarked, so that a hook's own `tf.keep` can be told from ours. */
  takeOutputs(): Outputs {
    return mapTensors(this.#outputs, (tensor) => Object.assign(tensor, { kept: false }));
  }

  dispose(): void {
    tf.dispose([this.#numbers, this.#outputs]);
  }
}

/** Joining them saves trips to the device, but costs more than it saves for the loss and the gradients' norm alone. */
function readScalars(tensors: readonly tf.Tensor[]): ArrayLike<number> {
  if (tensors.length <= 2) return tensors.map((tensor) => tensor.dataSync()[0]);
  return tf.tidy(() => tf.stack(tensors.map(asFloatScalar)).dataSync());
}

function asFloatScalar(tensor: tf.Tensor): tf.Tensor {
  const float = tensor.dtype === "float32" ? tensor : tf.cast(tensor, "float32");
  return float.rank === 0 ? float : tf.reshape(float, []);
}
