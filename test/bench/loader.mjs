// The loader: what workers gain, what a batch costs, and that neither the start nor the dataset's size matters.
import { DataLoader } from "treadle/data";

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Milliseconds for each of `count` batches, going on through the epochs. */
async function timeBatches(loader, count, { epoch = 0, start = 0 } = {}) {
  const began = performance.now();
  for (let left = count; left > 0; epoch++) {
    for await (const _ of loader.batches(epoch, start)) if (--left === 0) break;
  }
  return (performance.now() - began) / count;
}

/** The median of each measurement, taken in turns so that both meet the same machine. */
async function compare(name, rounds, base, other) {
  const times = [[], []];
  for (let round = 0; round < rounds; round++) {
    times[0].push(await base());
    times[1].push(await other());
  }
  const [one, two] = times.map(median);
  console.log(
    `${name.padEnd(54)}${one.toFixed(3).padStart(9)}${two.toFixed(3).padStart(9)}${(one / two).toFixed(2).padStart(8)}`,
  );
}

console.log(`${"ms for a batch: A against B".padEnd(54)}${"A".padStart(9)}${"B".padStart(9)}${"A / B".padStart(8)}`);

const dataset = {
  module: new URL("../fixtures/loader/datasets.mjs", import.meta.url),
  export: "waves",
  options: { length: 1280 },
};
const [alone, helped] = await Promise.all(
  [0, 2].map((workers) => DataLoader.create({ dataset, batchSize: 32, workers })),
);
// Every pass asks for an epoch that was not read ahead.
let epoch = 0;
const pass = (loader) => () => {
  epoch += 2;
  return timeBatches(loader, 40, { epoch }).finally(() => new Promise((done) => setTimeout(done, 100)));
};
await compare("bound by JavaScript: 0 workers, 2 workers", 3, pass(alone), pass(helped));
await helped.close();

const pixels = new Float32Array(784);
const sized = (length) =>
  DataLoader.create({ dataset: { length, get: (id) => ({ x: pixels, y: id % 10 }) }, batchSize: 128 });
const [small, huge] = [await sized(60_000), await sized(6e9)];
const byHand = async () => {
  const began = performance.now();
  for (let batch = 0; batch < 400; batch++) {
    const x = new Float32Array(128 * 784);
    for (let row = 0; row < 128; row++) x.set(pixels, row * 784);
  }
  return (performance.now() - began) / 400;
};
await compare("128 x 784 floats: the loader, a bare copying loop", 7, () => timeBatches(small, 400), byHand);
await compare(
  "6,000,000,000 samples, 60,000 samples",
  7,
  () => timeBatches(huge, 400),
  () => timeBatches(small, 400),
);
const from = (start) => () => timeBatches(huge, 1, { start });
await compare("the first batch from step 100,000, from step 10", 501, from(100_000), from(10));
