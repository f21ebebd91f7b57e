// What the loop itself costs for each step, beside Lightning and tfjs's model.fit.
import { Trainer, tf, useEngine } from "treadle";
import { beside, measure, printTable, python } from "./measure.mjs";

const STEPS = 20_000;
await useEngine("native");

async function microseconds(steps, run) {
  await run(steps / 10);
  const start = performance.now();
  await run(steps);
  return ((performance.now() - start) * 1000) / steps;
}

class Empty extends Trainer {
  runStep() {}
}
const treadle = await microseconds(STEPS, (steps) => {
  const data = { train: Array.from({ length: steps }, (_, x) => ({ x })), batchSize: 1 };
  const model = { w: tf.variable(tf.scalar(0)) };
  return new Empty({ model, data, optimizer: { type: "SGD" }, epochs: 1, logLevel: "silent" }).train();
});

// model.fit has no step to override, so its training function is replaced by one that returns a ready loss.
const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [1], units: 1 })] });
model.compile({ optimizer: "sgd", loss: "meanSquaredError" });
model.model.makeTrainFunction = () => () => [tf.scalar(0)];
const fit = await microseconds(STEPS / 10, (steps) =>
  model.fit(tf.ones([steps, 1]), tf.ones([steps, 1]), { batchSize: 1, verbose: 0 }),
);

printTable([
  ["loop with an empty step", "microseconds a step"],
  ["Trainer, with its loader and default hooks", treadle],
  ["model.fit", fit],
  ["Lightning", measure(python, [beside("lightning_peer.py")])?.microseconds],
]);
