import { Trainer, tf } from "treadle";
import { expect, test } from "vitest";
import { describeEngines } from "../../../../test/support/engines.js";

/** One step of SGD on a loss with no gradient of its own, in uneven micro-batches. */
async function train(model, own = () => []) {
  class Idle extends Trainer {
    computeLoss({ x }, { training }) {
      return { loss: tf.addN([model.apply(x.expandDims(-1), { training }).sum().mul(0), ...own()]) };
    }
  }
  const samples = [1, 2, 3].map((x) => ({ x: Float32Array.of(x) }));
  const data = { train: samples, val: samples, batchSize: 3, microBatchSize: 2 };
  const losses = [];
  const hooks = [{ name: "losses", afterStep: ({ output }) => void losses.push(output.loss) }];
  const trainer = new Idle({ model, data, hooks, optimizer: { type: "SGD", lr: 0.25 }, steps: 1, logLevel: "silent" });
  await trainer.train();
  return { loss: losses[0], val: trainer.scores.values.loss, kernel: model.getWeights()[0].dataSync()[0] };
}

const options = { units: 1, inputShape: [1, 1], kernelInitializer: "ones" };
const penalized = { ...options, kernelRegularizer: tf.regularizers.l2({ l2: 1 }) };
const near = (value) => expect.closeTo(value, 5);

describeEngines("a trainer with tfjs layers", () => {
  test.each(["dense", "simpleRNN"])("adds the regularizer of a %s layer in training", async (name) => {
    const model = tf.sequential({ layers: [tf.layers[name](penalized)] });
    expect(await train(model)).toEqual({ loss: near(1), val: 0, kernel: near(0.5) });
  });

  test("does not add it again when computeLoss has", async () => {
    const model = tf.sequential({ layers: [tf.layers.dense(penalized)] });
    expect(await train(model, () => model.calculateLosses())).toMatchObject({ loss: near(1), kernel: near(0.5) });
  });

  test("applies a constraint after the update", async () => {
    const kernelConstraint = tf.constraints.maxNorm({ maxValue: 0.125 });
    const model = tf.sequential({ layers: [tf.layers.dense({ ...penalized, kernelConstraint })] });
    expect((await train(model)).kernel).toEqual(near(0.125));
  });
});
