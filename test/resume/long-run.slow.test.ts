import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Linear, tf } from "treadle";
import { expect, test } from "vitest";
import { describeEngines } from "../support/engines.js";
import { scratchDir } from "../support/scratch.js";
import { toy } from "../support/toy.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

describeEngines("10,000 steps with saves and evaluations", () => {
  test("leave the tensor count and resident memory level", async () => {
    // A batch and the weights have 16 and 64 kB, so that to lose one batch in each step would cost 80 MB below.
    const dataset = (length) => ({ length, get: (index) => ({ x: new Float32Array(1024).fill(index / length) }) });
    const model = new Linear(1024, 16);
    const marks = [];
    const mark = {
      name: "mark",
      afterStep({ step }) {
        if (step % 5000 !== 0) return;
        collectGarbage();
        marks.push({ tensors: tf.memory().numTensors, megabytes: process.memoryUsage.rss() / 2 ** 20 });
      },
    };
    const options = {
      model,
      data: { train: dataset(400), val: dataset(6), batchSize: 4, shuffle: true },
      optimizer: { type: "Adam" },
      steps: 10_000,
      runDir: scratchDir(),
      hooks: [mark, { type: "Checkpoint", best: { metric: "loss" } }],
    };
    await toy(options, ({ x }) => {
      const logits = model.forward(x);
      return { loss: logits.square().mean(), outputs: { logits } };
    }).train();
    console.log(marks);
    expect(marks[1].tensors).toBe(marks[0].tensors);
    expect(marks[1].megabytes - marks[0].megabytes).toBeLessThan(30);
  });
});
