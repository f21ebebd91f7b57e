/** Small images whose noise is drawn afresh for each sample and epoch. `onRead` hears each index. */
export function noisyImages({ length, onRead }) {
  return {
    length,
    get(index, { rng }) {
      onRead?.(index);
      const data = Float32Array.from({ length: 36 }, (_, pixel) => Math.sin(pixel * (1 + (index % 3))) + rng());
      return { x: { data, shape: [6, 6, 1] }, y: Int32Array.of(index % 3) };
    },
  };
}
