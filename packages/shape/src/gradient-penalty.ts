import { ConfigError, tf } from "treadle";

/**
 * The R1 penalty (Mescheder et al., 2018) of each sample of `x`, with no factor ½: the squared norm of the gradient of
 * the summed output. For a list of outputs it is the mean of theirs, and `forward` runs once for each. The result has
 * the shape `[batch]` and is differentiable in turn, so it can be part of a loss.
 */
export function gradientPenalty(
  forward: (x: tf.Tensor) => tf.Tensor | readonly tf.Tensor[],
  x: tf.Tensor,
): tf.Tensor1D {
  if (typeof forward !== "function") {
    throw new ConfigError(
      "gradientPenalty takes a function of x, not its output: gradientPenalty((x) => model.apply(x), x).",
    );
  }
  if (x.rank === 0 || x.dtype !== "float32") {
    throw new ConfigError(`x: expected float32 values with the batch first; got ${x.dtype} of the shape [${x.shape}].`);
  }
  return tf.tidy(() => {
    const axes = x.shape.map((_, axis) => axis).slice(1);
    const penalties: tf.Tensor[] = [];
    for (let at = 0, count = 1; at < count; at++) {
      const total = (input: tf.Tensor): tf.Tensor => {
        const outputs = [forward(input)].flat();
        count = outputs.length;
        if (outputs[at] instanceof tf.Tensor) return outputs[at].sum();
        const got = count === 0 ? "an empty list" : `${outputs[at]}`;
        throw new ConfigError(
          `gradientPenalty: expected the function to give a tensor or a list of tensors; got ${got}.`,
        );
      };
      const squares = tf.grad(total)(x).square();
      penalties.push(axes.length > 0 ? squares.sum(axes) : squares);
    }
    return tf.addN(penalties).div(penalties.length) as tf.Tensor1D;
  });
}
