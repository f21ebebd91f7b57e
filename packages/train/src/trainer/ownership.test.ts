import { BatchNorm, Dropout, Linear, Sequential, Trainer, tf } from "treadle";
import { expect, test } from "vitest";
import { describeOn } from "../../../../test/support/engines.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { collect, samples, toy } from "../../../../test/support/toy.js";

const stopAt = (last) => ({ name: "stop", afterStep: ({ step, stop }) => step === last && stop() });

/** Trains for three epochs, and expects as many tensors after each. */
async function expectFlat({ hooks = [], ...options }, lossOf) {
  const counts = collect(() => tf.memory().numTensors, "afterEpoch");
  await toy({ ...options, epochs: 3, hooks: [...hooks, counts] }, lossOf).train();
  expect(counts.values).toEqual(Array(3).fill(counts.values[0]));
}

describeOn("wasm", "what a trainer owns", () => {
  test("tensors in the user's samples stay, and those that a collate makes go", async () => {
    const train = samples(...[1, 2, 3, 4].map((x) => tf.scalar(x)));
    await expectFlat({ data: { train, val: train } }, ({ x }, w) => ({ loss: w.sub(tf.stack(x)).square().mean() }));
    const collate = (list) => ({ x: tf.stack(list.map(({ x }) => x)) });
    await expectFlat({ data: { train, val: train, collate, microBatchSize: 1 } });
    expect(train.some(({ x }) => x.isDisposed)).toBe(false);
  });

  test("what hooks put into the batch goes, also when it had no tensor or another hook replaces it", async () => {
    const replace = (name, make) => ({ name, beforeStep: (t) => Object.assign(t, { batch: { x: make(t.batch.x) } }) });
    const hooks = [replace("parse", (x) => tf.tensor1d(x.map(Number))), replace("double", (x) => x.add(x))];
    await expectFlat({ data: { train: samples("1", "2") }, hooks });
  });

  test("the output can be copied once its tensors are gone", async () => {
    const trainer = toy({ data: { microBatchSize: 1 } }, ({ x }, w) => ({ loss: w.mul(x).sum(), outputs: { x } }));
    await trainer.train();
    expect({ ...trainer.output }).toMatchObject({ skipped: false, outputs: {} });
  });

  test("a loader in the options is left open, and one with no batches is an error", async () => {
    const batch = { x: { data: Float32Array.of(1), shape: [1] } };
    let isOpen = true;
    const loader = { batches: () => [{ batch, size: 1, globalSize: 1 }], close: () => (isOpen = false) };
    const trainer = toy({ data: { train: loader, val: loader } });
    await trainer.train();
    await trainer.evaluate();
    expect(isOpen).toBe(true);
    await expect(toy({ data: { train: { batches: () => [] } } }).train()).rejects.toThrow(/data\.train.*no batches/);
  });

  test("an evaluation gives each module its mode back", async () => {
    const model = new Sequential(new Linear(1, 1), new Dropout(0.5));
    const [, linear, dropout] = model.modules();
    const modes = collect(() => [linear.training, dropout.training]);
    const hooks = [{ name: "calm", beforeTrain: () => dropout.eval() }, modes];
    const options = { model, epochs: 2, data: { batchSize: 4, val: samples(1) }, hooks };
    await toy(options, ({ x }) => ({ loss: model.forward(x.reshape([-1, 1])).sum() })).train();
    expect(modes.values).toEqual(Array(2).fill([true, false]));
  });

  test("evaluations that are started together take turns, and an evaluation's hook may start another", async () => {
    let inner: unknown;
    const nested = {
      name: "nested",
      async afterEval(trainer) {
        if (inner !== undefined) return;
        inner = null;
        inner = (await trainer.evaluate({ data: samples(5) })).loss;
      },
    };
    const trainer = toy({ data: { val: samples(1, 1, 1) }, hooks: [nested] });
    const both = await Promise.all([3, 4].map((w) => trainer.evaluate({ weights: { w: tf.scalar(w) } })));
    expect([both, inner, trainer.w()]).toEqual([[{ loss: 4 }, { loss: 9 }], 4, 0]);
  });

  test.each([Float64Array, Array])("a collate's fractions are kept (%#)", async (Kind) => {
    const seen = collect(({ batch }) => batch.x.arraySync());
    const collate = () => ({ x: { data: Kind.of(0.5), shape: [1] } });
    await toy({ steps: 1, data: { collate }, hooks: [seen] }).train();
    expect(seen.values).toEqual([[0.5]]);
  });

  test("a hook that trips over an empty share is told so", async () => {
    const train = { batches: () => [{ batch: undefined, size: 0, globalSize: 1 }] };
    const hooks = [collect(({ batch }) => batch.x)];
    await expect(toy({ data: { train }, hooks }).train()).rejects.toThrow(/collect.*share of the batch is empty/s);
  });

  test("a metric that gives no record is an error", async () => {
    const metric = { reset() {}, update() {}, stateDict() {}, merge() {}, compute: () => 1 };
    const trainer = toy({ data: { val: samples(1) }, metrics: [metric] });
    await expect(trainer.evaluate()).rejects.toThrow(/metrics\[0\]\.compute.*got 1/);
  });

  test("a step that throws part-way leaves the running statistics as they were", async () => {
    const model = new BatchNorm(1);
    const values = () => model.namedWeights().map(({ variable }) => variable.arraySync());
    const before = values();
    const trainer = toy({ model, data: { batchSize: 4, microBatchSize: 2 } }, ({ x }) => {
      if (x.dataSync()[0] === 3) throw new Error("planned");
      return { loss: model.forward(x.reshape([-1, 1])).sum() };
    });
    await expect(trainer.train()).rejects.toThrow("planned");
    expect(values()).toEqual(before);
  });
});

describeOn("wasm", "going on inside an epoch", () => {
  test("from memory or a file, beforeEpoch counts once and what beforeTrain does stands", async () => {
    const make = (...hooks) => {
      const sum = tf.variable(tf.scalar(0));
      const hook = {
        name: "epochs",
        beforeEpoch({ optimizer }) {
          optimizer.groups[0].lr /= 2;
          tf.tidy(() => sum.assign(tf.scalar(0)));
        },
        afterStep: () => tf.tidy(() => sum.assign(sum.add(1))),
        stateDict: () => sum,
        loadStateDict: (saved) => sum.assign(saved),
      };
      return (options) => Object.assign(toy({ epochs: 2, hooks: [hook, ...hooks], ...options }), { sum });
    };
    const outcome = async (trainer) => trainer.train().then(() => [trainer.w(), trainer.lr, trainer.sum.arraySync()]);
    const expected = await outcome(make()());
    const runDir = scratchDir();
    const [inMemory, saved] = [make(stopAt(3))(), make(stopAt(3))({ runDir })];
    for (const trainer of [inMemory, saved]) await trainer.train();
    expect(await outcome(inMemory)).toEqual(expected);
    expect(await outcome(make()({ runDir, resume: true }))).toEqual(expected);

    const slower = { name: "slower", beforeTrain: ({ optimizer }) => (optimizer.groups[0].lr = 0.001) };
    expect((await outcome(make(slower)({ runDir, resume: "step-3" })))[1]).toBe(0.001);
  });

  test("a hook may keep the tensors of its state for beforeTrain, and they are gone after the run", async () => {
    const runDir = scratchDir();
    const own = tf.scalar(7);
    const late = { name: "late", stateDict: () => own, loadStateDict: (saved) => (late.saved = saved) };
    await toy({ runDir, hooks: [late, stopAt(1)] }).train();
    const seen = collect(() => late.saved.arraySync(), "beforeTrain");
    await toy({ runDir, resume: true, hooks: [late, seen] }).train();
    expect([seen.values, late.saved.isDisposed]).toEqual([[7], true]);
  });

  test("a stream that is stopped inside a pass, or at its end, resumes to the same weight", async () => {
    const train = { [Symbol.iterator]: () => samples(1, 2, 3, 4, 5).values() };
    const run = async (options) => {
      const trainer = toy({ steps: 7, data: { train, val: samples(1) }, resume: "auto", ...options });
      await trainer.train();
      return [trainer.w(), trainer.storage.histories().get("val/loss")?.values()];
    };
    const runDir = scratchDir();
    for (const last of [2, 3, 6]) await run({ runDir, hooks: [stopAt(last)] });
    expect(await run({ runDir })).toEqual(await run({}));
  });

  test("a subclass's own batches and runStep are resumed and logged like the trainer's", async () => {
    const seen = [];
    class Own extends Trainer {
      async *batches(epoch) {
        for await (const batch of super.batches(epoch)) if (batch.x.dataSync()[0] !== 1) yield batch;
      }
      runStep() {
        seen.push(this.batch.x.dataSync()[0]);
        this.output = { loss: seen.at(-1) };
      }
    }
    const trainer = new Own({
      model: { w: tf.variable(tf.scalar(0)) },
      data: { train: samples(1, 2, 3, 4), batchSize: 1, shuffle: false },
      optimizer: { type: "SGD" },
      epochs: 1,
      logLevel: "silent",
      hooks: [stopAt(2)],
    });
    while (!trainer.finished) await trainer.train();
    expect([seen, trainer.storage.latest()["epoch/loss"]]).toEqual([[2, 3, 4], 3]);
  });
});

describeOn("wasm", "several optimizers", () => {
  test("that take turns by giving the weight 0 do not skip the step", async () => {
    const model = { a: tf.variable(tf.scalar(1)), b: tf.variable(tf.scalar(1)) };
    const skips = collect(({ output }) => output.skipped);
    const options = { model, optimizer: { a: { type: "SGD" }, b: { type: "SGD" } }, steps: 3, hooks: [skips] };
    await toy(options, (_, __, { optimizer }, { step }) => ({
      loss: model.a.mul(model.b),
      weight: Number("ab"[step] === optimizer),
    })).train();
    expect(skips.values).toEqual([false, false, true]);
  });
});
