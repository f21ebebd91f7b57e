import { stopGradient, tf } from "@treadle/engine";
import { check, checkCount, checkOptions } from "../checks.js";
import { findBadIndex } from "../host-values.js";
import { type Initializer, initializers, initialValue } from "../initializers.js";
import { Module } from "../module.js";

/** Options of {@link Embedding}. */
export interface EmbeddingOptions {
  /** A row that starts at zero and gets no gradient. A negative one counts from the end. */
  paddingIdx?: number;
  /** Replaces PyTorch's default, the standard normal. */
  weightInit?: Initializer;
}

/** A table of vectors: indices of any shape, int32 or whole float32, to [..., embeddingDim]. */
export class Embedding extends Module {
  /** [numEmbeddings, embeddingDim]. */
  weight: tf.Variable;
  readonly paddingIdx: number | undefined;

  constructor(
    readonly numEmbeddings: number,
    readonly embeddingDim: number,
    options: EmbeddingOptions = {},
  ) {
    super();
    checkCount("Embedding: numEmbeddings", numEmbeddings);
    checkCount("Embedding: embeddingDim", embeddingDim);
    checkOptions("Embedding", options, ["paddingIdx", "weightInit"]);
    const { paddingIdx, weightInit = initializers.normal() } = options;
    if (paddingIdx !== undefined) {
      const exists = Number.isInteger(paddingIdx) && paddingIdx >= -numEmbeddings && paddingIdx < numEmbeddings;
      check(exists, "Embedding: paddingIdx", `one of the ${numEmbeddings} rows`, paddingIdx);
      this.paddingIdx = (paddingIdx + numEmbeddings) % numEmbeddings;
    }
    const initial = tf.tidy(() => {
      const fans = { fanIn: embeddingDim, fanOut: numEmbeddings };
      const table = initialValue("Embedding: weightInit", [numEmbeddings, embeddingDim], fans, weightInit);
      return paddingIdx === undefined ? table : tf.mul(table, this.#isContent(tf.range(0, numEmbeddings, 1, "int32")));
    });
    this.weight = this.parameter(initial);
  }

  override forward(indices: tf.Tensor): tf.Tensor {
    if (!(indices instanceof tf.Tensor)) check(false, `${this}`, "a tensor of indices", indices);
    const bad = findBadIndex(indices, this.numEmbeddings);
    if (bad !== undefined) check(false, `${this}`, `whole indices from 0 to ${this.numEmbeddings - 1}`, bad);
    return tf.tidy(() => {
      const flat = tf.reshape(indices.dtype === "int32" ? indices : tf.cast(indices, "int32"), [indices.size]);
      let rows: tf.Tensor = tf.gather(this.weight, flat);
      if (this.paddingIdx !== undefined) {
        const isContent = this.#isContent(flat);
        rows = tf.add(tf.mul(rows, isContent), tf.mul(stopGradient(rows), tf.sub(1, isContent)));
      }
      return tf.reshape(rows, [...indices.shape, this.embeddingDim]);
    });
  }

  override toString(): string {
    return `Embedding(${this.numEmbeddings}, ${this.embeddingDim})`;
  }

  /** A column that is 0 at the padding index and 1 elsewhere. */
  #isContent(indices: tf.Tensor): tf.Tensor {
    const differs = tf.notEqual(indices, tf.scalar(this.paddingIdx as number, "int32"));
    return tf.reshape(tf.cast(differs, "float32"), [indices.size, 1]);
  }
}
