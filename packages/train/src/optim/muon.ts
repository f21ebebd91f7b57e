import { ConfigError, z } from "@treadle/core";
import { tf } from "@treadle/engine";
import type { UpdateRule } from "./update-rule.js";

export const muonOptions = z.object({
  lr: z.number().min(0).default(1e-3),
  weightDecay: z.number().min(0).default(0.1),
  momentum: z.number().min(0).default(0.95),
  nesterov: z.boolean().default(true),
  nsCoefficients: z.tuple([z.number(), z.number(), z.number()]).readonly().default([3.4445, -4.775, 2.0315]),
  nsSteps: z.int().min(1).max(99).default(5),
  eps: z.number().min(0).default(1e-7),
  adjustLrFn: z.enum(["original", "match_rms_adamw"]).default("original"),
});

type Options = z.output<typeof muonOptions>;

/** Jordan et al., "Muon: An optimizer for hidden layers in neural networks", 2024, with PyTorch's options. */
export function muon(options: Options): UpdateRule {
  return {
    check({ path, variable }): void {
      if (variable.rank >= 2) return;
      throw new ConfigError(
        `Muon updates matrices, but ${path} has shape [${variable.shape}]. ` +
          'Give such parameters another rule: groups: [{ match: { maxRank: 1 }, type: "AdamW" }].',
      );
    },
    update({ parameter, gradient, layout, state }, { lr, momentum = options.momentum }): void {
      const buffer = state("momentum");
      buffer.assign(tf.add(tf.mul(buffer, momentum), tf.mul(gradient, 1 - momentum)));
      const direction = options.nesterov ? tf.add(tf.mul(gradient, 1 - momentum), tf.mul(buffer, momentum)) : buffer;
      // PyTorch's rows are a layer's outputs, which a weight with a layout of ours has last.
      const outputs = parameter.shape[layout ? parameter.rank - 1 : 0];
      const inputs = parameter.size / outputs;
      const matrix = tf.reshape(direction, layout ? [inputs, outputs] : [outputs, inputs]);
      const gain =
        options.adjustLrFn === "original"
          ? Math.sqrt(Math.max(1, outputs / inputs))
          : 0.2 * Math.sqrt(Math.max(outputs, inputs));
      const change = tf.mul(tf.reshape(orthogonalize(matrix, options), parameter.shape), lr * gain);
      parameter.assign(tf.sub(tf.mul(parameter, 1 - lr * options.weightDecay), change));
    },
  };
}

/** A Newton-Schulz iteration that brings the singular values near 1, in float32. */
function orthogonalize(matrix: tf.Tensor, { nsCoefficients: [a, b, c], nsSteps, eps }: Options): tf.Tensor {
  const tall = matrix.shape[0] > (matrix.shape[1] as number);
  let x = tf.div(matrix, tf.maximum(tf.sqrt(tf.sum(tf.square(matrix))), eps));
  for (let step = 0; step < nsSteps; step++) {
    const gram = tf.matMul(x, x, tall, !tall);
    const polynomial = tf.add(tf.mul(gram, b), tf.mul(tf.matMul(gram, gram), c));
    x = tf.add(tf.mul(x, a), tall ? tf.matMul(x, polynomial) : tf.matMul(polynomial, x));
  }
  return x;
}
