import { type ConfigOf, Registry, z } from "@treadle/core";
import { tf } from "@treadle/engine";
import { gelu, Linear, type Model, Sequential } from "@treadle/nn";

const activations = { relu: tf.relu, gelu, tanh: tf.tanh, sigmoid: tf.sigmoid };

const mlpOptions = z.object({
  sizes: z.array(z.int().positive()).min(2).describe("Features at the input, in each hidden layer, and at the output."),
  activation: z.enum(["relu", "gelu", "tanh", "sigmoid"]).default("relu"),
});

/** The options of each entry of {@link MODELS}, by name. */
export interface ModelTypes {
  MLP: z.input<typeof mlpOptions>;
}

/** `{ type, ...options }` for an entry of {@link MODELS}. */
export type ModelConfig = ConfigOf<ModelTypes>;

/** The models that a config can name. */
export const MODELS = new Registry<Model, ModelTypes>("model");

MODELS.register("MLP", mlpOptions, ({ sizes, activation }) => {
  const flatten = (x: tf.Tensor): tf.Tensor => tf.reshape(x, [x.shape[0], -1]);
  const activate = (x: tf.Tensor): tf.Tensor => activations[activation](x);
  const stages = sizes
    .slice(1)
    .flatMap((size, index) => [index === 0 ? flatten : activate, new Linear(sizes[index], size)]);
  return new Sequential(...stages);
});
