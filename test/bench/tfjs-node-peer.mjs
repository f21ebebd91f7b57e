// node tfjs-node-peer.mjs WORKLOAD: the workload on stock tfjs-node, as a bare loop on one batch.
// TREADLE_TEST_TFJS_NODE is the folder that .ci/build-tfjs-node made.
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { defaultCollate } from "treadle/data";
import { stepTimes } from "./measure.mjs";
import * as workloads from "./workloads.mjs";

const tf = createRequire(join(resolve(process.env.TREADLE_TEST_TFJS_NODE ?? ".tools/tfjs-node"), "/"))(
  "@tensorflow/tfjs-node",
);
const [name] = process.argv.slice(2);
const { batchSize, sample, loss } = workloads[name](tf);
const collated = Object.entries(defaultCollate(Array.from({ length: batchSize }, sample)));
const batch = Object.fromEntries(collated.map(([key, { data, shape }]) => [key, tf.tensor(data, shape)]));
const optimizer = tf.train.adam(1e-3);
const times = stepTimes(name);
for (let enough = false; !enough; ) {
  const start = performance.now();
  tf.tidy(() => optimizer.minimize(() => loss(batch), true).dataSync());
  enough = times.add(performance.now() - start);
}
times.print();
