// Short runs whose results must not depend on the number of ranks. Rank 0 prints what every rank ended with.
import { processGroup, SmoothedValue, Trainer, tf } from "treadle";
import { Regressor } from "./models.mjs";

const group = processGroup();
const logLevel = "error";

async function regress(options) {
  const rates = [];
  const hooks = [{ name: "Rates", afterStep: ({ lr }) => void rates.push(lr) }];
  const trainer = new Regressor({ logLevel, hooks, ...options });
  await trainer.train();
  return { weights: trainer.numbers(), rates, score: (await trainer.evaluate()).loss };
}

/** The loss is `w` times the mean of the samples' values, so its gradient is that mean. */
async function scalar(values, { val, hooks = [], masks, ...options } = {}) {
  // Rank 0's weights must win.
  const w = tf.variable(tf.scalar(1 + group.rank));
  class Scalar extends Trainer {
    computeLoss({ value }) {
      // Zeros stand for padding when `masks` is set: they have no weight.
      const weight = masks ? value.greater(0).toFloat().sum() : tf.scalar(value.size);
      const mean = value.sum().div(weight.maximum(1));
      return { loss: w.mul(mean), metrics: { mean }, weight: masks ? weight : undefined };
    }
  }
  const seen = [];
  const record = ({ output, scaler }) => void seen.push([output.loss, output.skipped, scaler.scale]);
  const toSamples = (list) => list?.map((value) => ({ value }));
  const trainer = new Scalar({
    model: { w },
    data: { train: toSamples(values), val: toSamples(val), batchSize: 4, shuffle: false },
    optimizer: { type: "SGD", lr: 0.25 },
    hooks: [{ name: "Seen", afterStep: record }, ...hooks],
    epochs: 1,
    logLevel,
    ...options,
  });
  await trainer.train();
  return { w: w.dataSync()[0], seen, step: trainer.step, mean: val && (await trainer.evaluate()).mean };
}

/** The score of a metric with state, on samples of which those marked 1 are classed right. */
async function countRight(marks) {
  class Fixed extends Trainer {
    computeLoss({ x }) {
      return { loss: x.mean(), outputs: { logits: x } };
    }
  }
  const val = marks.map((y) => ({ x: Float32Array.of(0, 1), y }));
  const options = { model: { w: tf.variable(tf.scalar(0)) }, metrics: [{ type: "Accuracy" }], logLevel };
  return (await new Fixed({ ...options, data: { val, batchSize: 4 } }).evaluate()).accuracy;
}

const meter = new SmoothedValue();
for (let value = group.rank; value < 5; value += group.worldSize) meter.update(value);
meter.synchronize(group);

const isLast = group.rank === group.worldSize - 1;
const stopper = { name: "Stopper", afterStep: ({ step, stop }) => void (isLast && step === 2 && stop("alone")) };
const all = group.allGather({
  plain: await regress({}),
  pieces: await regress({ data: { microBatchSize: 3 }, optimizer: { type: "AdamW", lr: 0.01 } }),
  synchronized: await regress({ batchNorm: true, syncBatchNorm: true }),
  unsynchronized: await regress({ batchNorm: true }),
  uneven: await scalar([1, 1, 1, 5], { val: [1, 0, 0, 0, 0] }),
  weighted: await scalar([1, 2, 0, 9, 0, 0, 0, 0], { val: [1], masks: true }),
  overflow: await scalar([1, 1, 1, 1, 1, 1, 1, Infinity, 2], { lossScale: true }),
  stopped: await scalar(Array(20).fill(1), { hooks: [stopper] }),
  // The last batch leaves every rank but one with nothing.
  counted: await countRight([1, 0, 0, 0, 0]),
  meter: meter.globalAvg,
});
if (group.rank === 0) console.log(`RESULT ${JSON.stringify(all)}`);
