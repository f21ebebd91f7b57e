import { tf } from "@treadle/engine";
import { gelu } from "@treadle/engine/internal";
import { check, checkCount, checkFraction, checkInput, checkOptions } from "../checks.js";
import type { InitOptions } from "../initializers.js";
import { Module } from "../module.js";
import type { AttentionMasks } from "./attention-masks.js";
import { dropout } from "./dropout.js";
import { LayerNorm } from "./layer-norm.js";
import { Linear } from "./linear.js";
import { MultiHeadAttention } from "./multi-head-attention.js";

/** Options of {@link TransformerLayer}. `weightInit` reaches every projection; `biasInit` the feed-forward part. */
export interface TransformerLayerOptions extends InitOptions {
  /** Default 2048. */
  dimFeedforward?: number;
  /** Default 0.1. */
  dropout?: number;
  /** Default `"relu"`. */
  activation?: "relu" | "gelu" | ((x: tf.Tensor) => tf.Tensor);
  /** Default 1e-5. */
  layerNormEps?: number;
  /** Pre-norm, x + f(norm(x)), in place of post-norm, norm(x + f(x)). Default false. */
  normFirst?: boolean;
  /** Default true. */
  bias?: boolean;
  /** Default true. */
  selfAttention?: boolean;
  /** Attend to a `memory`, as a decoder does. Default false. */
  crossAttention?: boolean;
}

/** What a {@link TransformerLayer} takes beside its input. The masks at the top are those of self-attention. */
export interface TransformerInputs extends AttentionMasks {
  /** [batch, length, dModel]: the keys and values of cross-attention. */
  memory?: tf.Tensor;
  memoryMask?: tf.Tensor;
  memoryKeyPaddingMask?: tf.Tensor;
}

const OPTIONS =
  "dimFeedforward dropout activation layerNormEps normFirst bias selfAttention crossAttention weightInit biasInit";
const SELF_INPUTS = ["attnMask", "keyPaddingMask", "isCausal"];
const CROSS_INPUTS = ["memory", "memoryMask", "memoryKeyPaddingMask"];

/**
 * Self-attention, cross-attention and a feed-forward part on [batch, length, dModel], each with a shortcut and a layer
 * norm. It is PyTorch's `TransformerEncoderLayer`, or with `crossAttention` its `TransformerDecoderLayer`.
 */
export class TransformerLayer extends Module {
  self_attn: MultiHeadAttention | undefined;
  multihead_attn: MultiHeadAttention | undefined;
  linear1: Linear;
  linear2: Linear;
  /** The norms are numbered over the parts that are present. */
  norm1: LayerNorm;
  norm2: LayerNorm;
  norm3: LayerNorm | undefined;
  readonly #dropout: number;
  readonly #normFirst: boolean;
  readonly #activation: (x: tf.Tensor) => tf.Tensor;

  constructor(
    readonly dModel: number,
    readonly nhead: number,
    options: TransformerLayerOptions = {},
  ) {
    super();
    const name = "TransformerLayer";
    checkOptions(name, options, OPTIONS.split(" "));
    const { selfAttention = true, crossAttention = false, activation = "relu", bias, weightInit, biasInit } = options;
    if (!selfAttention && !crossAttention) throw new Error(`${name}: turn on selfAttention or crossAttention.`);
    const width = checkCount(`${name}: dimFeedforward`, options.dimFeedforward ?? 2048);
    this.#dropout = checkFraction(`${name}: dropout`, options.dropout ?? 0.1);
    this.#normFirst = options.normFirst ?? false;
    this.#activation = typeof activation === "string" ? { relu: tf.relu, gelu }[activation] : activation;
    check(typeof this.#activation === "function", `${name}: activation`, '"relu", "gelu" or a function', activation);

    const attention = { dropout: this.#dropout, bias, weightInit };
    const norm = { eps: options.layerNormEps, bias };
    if (selfAttention) this.self_attn = new MultiHeadAttention(dModel, nhead, attention);
    if (crossAttention) this.multihead_attn = new MultiHeadAttention(dModel, nhead, attention);
    this.linear1 = new Linear(dModel, width, { bias, weightInit, biasInit });
    this.linear2 = new Linear(width, dModel, { bias, weightInit, biasInit });
    this.norm1 = new LayerNorm(dModel, norm);
    this.norm2 = new LayerNorm(dModel, norm);
    if (selfAttention && crossAttention) this.norm3 = new LayerNorm(dModel, norm);
  }

  override forward(input: tf.Tensor, inputs: TransformerInputs = {}): tf.Tensor {
    const { self_attn: self, multihead_attn: cross } = this;
    checkInput(this, input, "batch, length", this.dModel, [3, 3]);
    checkOptions(`${this}`, inputs, [...(self ? SELF_INPUTS : []), ...(cross ? CROSS_INPUTS : [])]);
    const { memory, memoryMask, memoryKeyPaddingMask, ...selfMasks } = inputs;
    if (cross) check(memory, `${this}`, "a memory to attend to", memory, "Call forward(x, { memory }).");
    const crossMasks = { attnMask: memoryMask, keyPaddingMask: memoryKeyPaddingMask };
    const p = this.training ? this.#dropout : 0;

    const parts: ((x: tf.Tensor) => tf.Tensor)[] = [];
    if (self) parts.push((x) => self.forward(x, x, x, selfMasks));
    if (cross) parts.push((x) => cross.forward(x, memory, memory, crossMasks));
    parts.push((x) => this.linear2.forward(dropout(this.#activation(this.linear1.forward(x)), p)));
    const norms = [this.norm1, this.norm2, this.norm3 as LayerNorm];
    return tf.tidy(() =>
      parts.reduce(
        (x, part, index) =>
          this.#normFirst
            ? tf.add(x, dropout(part(norms[index].forward(x)), p))
            : norms[index].forward(tf.add(x, dropout(part(x), p))),
        input,
      ),
    );
  }

  override toString(): string {
    return `TransformerLayer(${this.dModel}, ${this.nhead})`;
  }
}
