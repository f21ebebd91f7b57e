import { ConfigError } from "@treadle/core";
import { tf } from "@treadle/engine";
import type { NamedWeight } from "@treadle/nn";

type Tensors = Readonly<Record<string, tf.Tensor>>;

/** A model's weights as a run saves them: the trained ones, also while others are swapped in. */
export class ModelState {
  readonly #byPath: Map<string, tf.Variable>;
  /** For each swap in force, oldest first: what it displaced. */
  readonly #displaced: Record<string, tf.Tensor>[] = [];

  constructor(readonly weights: readonly NamedWeight[]) {
    this.#byPath = new Map(weights.map(({ path, variable }) => [path, variable]));
  }

  get swaps(): number {
    return this.#displaced.length;
  }

  stateDict(): Record<string, tf.Tensor> {
    return Object.assign(Object.fromEntries(this.#byPath), ...this.#displaced.toReversed());
  }

  loadStateDict(state: Tensors): void {
    const missing = [...this.#byPath.keys()].filter((path) => !Object.hasOwn(state, path));
    this.#check(
      state,
      missing.map((path) => `${path} is missing`),
    );
    this.#assign(state);
  }

  swapIn(weights: Tensors): void {
    this.#check(weights, []);
    const variables = Object.keys(weights).map((path) => [
      path,
      tf.keep(tf.clone(this.#byPath.get(path) as tf.Variable)),
    ]);
    this.#displaced.push(Object.fromEntries(variables));
    this.#assign(weights);
  }

  /** Undoes the newest swaps until only `count` are left. */
  unwind(count: number): void {
    for (const displaced of this.#displaced.splice(count).reverse()) {
      this.#assign(displaced);
      tf.dispose(displaced);
    }
  }

  #assign(state: Tensors): void {
    for (const [path, value] of Object.entries(state)) {
      const variable = this.#byPath.get(path);
      if (variable && variable.dataId !== value.dataId) variable.assign(value);
    }
  }

  #check(state: Tensors, problems: string[]): void {
    for (const [path, { shape }] of Object.entries(state)) {
      const variable = this.#byPath.get(path);
      if (!variable) problems.push(`${path} is not in the model`);
      else if (!tf.util.arraysEqual(variable.shape, shape))
        problems.push(`${path} is [${shape}] but the model's is [${variable.shape}]`);
    }
    if (problems.length === 0) return;
    throw new ConfigError(
      `model: the saved weights do not fit: ${problems.slice(0, 6).join("; ")}` +
        `${problems.length > 6 ? `; and ${problems.length - 6} more` : ""}. Build the model as it was, ` +
        "or start a new run from the weights that fit with the option `weights`.",
    );
  }
}
