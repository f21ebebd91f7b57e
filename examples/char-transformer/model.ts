import { Embedding, LayerNorm, Linear, Module, TransformerLayer, tf } from "treadle";

/** How many characters the model looks back. */
export const CONTEXT = 32;
const WIDTH = 64;

/** A small GPT (Radford et al., 2019): each position scores the character that follows it. */
export class CharTransformer extends Module {
  characters: Embedding;
  positions = new Embedding(CONTEXT, WIDTH);
  layers = [0, 1].map(
    () =>
      new TransformerLayer(WIDTH, 4, { dimFeedforward: 4 * WIDTH, dropout: 0, activation: "gelu", normFirst: true }),
  );
  norm = new LayerNorm(WIDTH);
  head: Linear;

  constructor(alphabetSize: number) {
    super();
    this.characters = new Embedding(alphabetSize, WIDTH);
    this.head = new Linear(WIDTH, alphabetSize);
  }

  override forward(tokens: tf.Tensor): tf.Tensor {
    let x = this.characters.forward(tokens).add(this.positions.forward(tf.range(0, CONTEXT, 1, "int32")));
    for (const layer of this.layers) x = layer.forward(x, { isCausal: true });
    return this.head.forward(this.norm.forward(x));
  }

  /** `count` tokens drawn to follow the `CONTEXT` tokens of `prompt`. A lower temperature makes safer choices. */
  sample(prompt: ArrayLike<number>, count: number, temperature = 0.7): number[] {
    const tokens = Array.from(prompt);
    for (let drawn = 0; drawn < count; drawn++) {
      tf.tidy(() => {
        const logits = this.predict(tf.tensor(tokens.slice(-CONTEXT), [1, CONTEXT], "int32"));
        const last = logits.slice([0, CONTEXT - 1]).as1D();
        tokens.push(tf.multinomial(last.div<tf.Tensor1D>(temperature), 1).dataSync()[0]);
      });
    }
    return tokens.slice(prompt.length);
  }
}
