import { Conv2d, initializers, type LayerNorm, Module, type TransformerLayer, tf } from "treadle";
import type { Backbone } from "./sizes.js";
import { finalNorm, pickTokens, positionCode, transformerBlocks } from "./transformer-parts.js";

/** A vision transformer with no class token. Its position code is not a weight, so weights fit any image size. */
export class VisionEncoder extends Module {
  patches: Conv2d;
  blocks: TransformerLayer[];
  norm: LayerNorm;
  readonly #positions: tf.Tensor;

  constructor({ imageSize, patchSize, encoder }: Backbone) {
    super();
    this.patches = new Conv2d(3, encoder.width, patchSize, {
      stride: patchSize,
      // Patches do not overlap, so this is a linear layer, and starts like one.
      weightInit: (shape, { fanIn }) => initializers.xavierUniform()(shape, { fanIn, fanOut: encoder.width }),
    });
    this.blocks = transformerBlocks(encoder);
    this.norm = finalNorm(encoder.width);
    this.#positions = this.constant(positionCode(imageSize / patchSize, encoder.width));
  }

  /** Gives [batch, tokens, width]: of every patch, or of the `visible` ones, counted through the whole batch. */
  override forward(images: tf.Tensor, visible?: Int32Array): tf.Tensor {
    return tf.tidy(() => {
      const batch = images.shape[0];
      const all = tf.add(tf.reshape(this.patches.forward(images), [batch, ...this.#positions.shape]), this.#positions);
      const tokens = visible ? pickTokens(all, visible, batch) : all;
      return this.norm.forward(this.blocks.reduce((x, block) => block.forward(x), tokens));
    });
  }
}
