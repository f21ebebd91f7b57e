import { tf } from "@treadle/engine";
import { checkFraction } from "../checks.js";
import { Module } from "../module.js";

/** Zeroes each value with probability `p` and divides the others by 1 - p. With `p` 0 it returns `x` itself. */
export function dropout(x: tf.Tensor, p: number): tf.Tensor {
  if (p === 0) return x;
  return p === 1 ? tf.mul(x, 0) : tf.dropout(x, p);
}

/** Dropout (Srivastava et al., 2014) with a new mask on each call. In evaluation mode it returns its input. */
export class Dropout extends Module {
  /** The probability of dropping a value. */
  p: number;

  constructor(p = 0.5) {
    super();
    this.p = checkFraction("Dropout: p", p);
  }

  override forward(x: tf.Tensor): tf.Tensor {
    return dropout(x, this.training ? this.p : 0);
  }

  override toString(): string {
    return `Dropout(${this.p})`;
  }
}
