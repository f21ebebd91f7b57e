import { ConfigError, initializers, LayerNorm, Linear, TransformerLayer, tf } from "treadle";

const EPS = 1e-6;
const init = { weightInit: initializers.xavierUniform(), biasInit: initializers.zeros() };

/** The size of a stack of transformer blocks. */
export interface StackSize {
  depth: number;
  width: number;
  heads: number;
}

export function projection(from: number, to: number): Linear {
  return new Linear(from, to, init);
}

export function finalNorm(width: number): LayerNorm {
  return new LayerNorm(width, { eps: EPS });
}

/** Pre-norm blocks with a GELU MLP four times as wide, and no dropout. */
export function transformerBlocks({ depth, width, heads }: StackSize, crossAttention = false): TransformerLayer[] {
  const options = { dimFeedforward: 4 * width, dropout: 0, normFirst: true, layerNormEps: EPS, crossAttention };
  return Array.from(
    { length: depth },
    () => new TransformerLayer(width, heads, { ...options, ...init, activation: "gelu" }),
  );
}

/** The fixed code of a square of tokens in row-major order, [side², width]: sines and cosines of column, then row. */
export function positionCode(side: number, width: number): tf.Tensor {
  const quarter = width / 4;
  const values = Float32Array.from({ length: side * side * width }, (_, at) => {
    const [token, part] = [Math.floor(at / width), Math.floor((at % width) / quarter)];
    const angle = (part < 2 ? token % side : Math.floor(token / side)) * 10000 ** (-(at % quarter) / quarter);
    return part % 2 === 0 ? Math.sin(angle) : Math.cos(angle);
  });
  return tf.tensor(values, [side * side, width]);
}

/** Picks tokens of [batch, length, width] by their positions, which count through the whole batch. */
export function pickTokens(rows: tf.Tensor, positions: Int32Array, batch: number): tf.Tensor {
  const width = rows.shape.at(-1) as number;
  const picked = tf.gather(tf.reshape(rows, [-1, width]), tf.tensor1d(positions, "int32"));
  return tf.reshape(picked, [batch, positions.length / batch, width]);
}

export function checkImages(images: tf.Tensor, size: number, owner: object): void {
  if (images instanceof tf.Tensor && tf.util.arraysEqual(images.shape.slice(1), [size, size, 3])) return;
  throw new ConfigError(
    `${owner}: expected images of shape [batch, ${size}, ${size}, 3]; got ${images ? `[${images.shape}]` : "none"}. ` +
      "Give the model and the dataset the same imageSize.",
  );
}
