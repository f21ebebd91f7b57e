import { readFileSync } from "node:fs";
import { join } from "node:path";
import { findLearningRate, readCheckpoint, tf } from "treadle";
import { expect, test, vi } from "vitest";
import { describeOn } from "../../../../test/support/engines.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { collect, samples, toy } from "../../../../test/support/toy.js";

/** `w` grows by 1 each step, each epoch is one step, and the validation loss is `score(w)`. */
function climber(options, score) {
  const base = { optimizer: { type: "SGD", lr: 1 }, data: { train: samples(0), val: samples(0) } };
  return toy({ ...base, ...options }, (_, w, { training }) => ({
    loss: training ? w.neg() : tf.scalar(score(w.dataSync()[0])),
  }));
}

function memoryWriter() {
  const records = [];
  return { records, write: (record) => records.push(record) };
}

describeOn("wasm", "stock hooks", () => {
  test("the progress bar leaves the cursor below the lines that were logged while it ran", async () => {
    let screen = "";
    const { isTTY } = process.stdout;
    process.stdout.isTTY = true;
    vi.stubEnv("TERM", "xterm");
    const write = vi.spyOn(process.stdout, "write").mockImplementation((text) => {
      screen += text;
      return true;
    });
    try {
      await climber({ epochs: 2, logLevel: "info" }, () => 12345.678).train();
    } finally {
      write.mockRestore();
      vi.unstubAllEnvs();
      process.stdout.isTTY = isTTY;
    }
    const [saved, restored] = [screen.lastIndexOf("\x1b7"), screen.lastIndexOf("\x1b8")];
    expect(screen.slice(0, saved)).toContain("Validation at step 2: loss 12346\n");
    expect([restored > saved, screen.slice(saved, restored).includes("\n")]).toEqual([true, false]);
  });

  test("Evaluator follows its pace, also scores the last step, and feeds reduce-on-plateau", async () => {
    const [writer, rates] = [memoryWriter(), collect(({ lr }) => lr)];
    const options = { steps: 7, scheduler: { type: "ReduceLROnPlateau", patience: 0, factor: 0.5 }, writers: [writer] };
    await climber({ ...options, hooks: [{ type: "Evaluator", every: { steps: 3 } }, rates] }, () => 1).train();
    expect(writer.records.filter(({ scalars }) => "val/loss" in scalars).map(({ step }) => step)).toEqual([3, 6, 7]);
    expect(rates.values).toEqual([1, 1, 1, 1, 1, 1, 0.5]);
  });

  test("EarlyStopping with patience 3 stops on one more bad score after two and a resume", async () => {
    const options = { runDir: scratchDir(), resume: "auto", hooks: [{ type: "EarlyStopping", patience: 3 }] };
    const score = (w) => [0, Number.NaN, 0, 5, 0][w] ?? 9;
    await climber({ ...options, epochs: 4 }, score).train();
    const resumed = climber({ ...options, epochs: 20 }, score);
    await resumed.train();
    expect([resumed.step, resumed.stopReason]).toEqual([5, "loss has not improved on 0.0000 in 3 tries"]);
    await expect(
      climber({ hooks: [{ type: "EarlyStopping", metric: "los", mode: "min" }] }, score).train(),
    ).rejects.toThrow(/Did you mean "loss"/);
  });

  test("Ema is evaluated in place of the weights, and a snapshot meanwhile keeps both", async () => {
    const during = collect(async (trainer) => {
      const { model, hooks } = await trainer.snapshot();
      return [model.w.arraySync(), hooks.Ema.weights.w.arraySync()];
    }, "afterEvalStep");
    const trainer = climber({ epochs: 2, hooks: [{ type: "Ema", decay: 0.5 }, during] }, (w) => w);
    await trainer.train();
    expect(during.values).toEqual([
      [1, 0.5],
      [2, 1.25],
    ]);
    expect([trainer.scores.values.loss, trainer.w()]).toEqual([1.25, 2]);
  });

  test("FinalTest scores the best weights, or the last when no best is kept", async () => {
    const score = (w) => Math.abs(w - 2) + w / 8;
    for (const [best, expected] of [
      [{ metric: "loss" }, score(2)],
      [undefined, score(4)],
    ]) {
      const runDir = scratchDir();
      const trainer = climber(
        {
          runDir,
          epochs: 4,
          hooks: [
            { type: "FinalTest", data: samples(1) },
            { type: "Checkpoint", best },
          ],
        },
        score,
      );
      await trainer.train();
      const saved = await readCheckpoint(runDir);
      expect([trainer.storage.latest()["test/loss"], trainer.w(), saved.state.model.w.arraySync()]).toEqual([
        expected,
        4,
        4,
      ]);
      saved.dispose();
    }
  });

  test("FinalTest waits for a best that the last step earned", async () => {
    const hooks = [{ type: "FinalTest" }, { type: "Checkpoint", best: { metric: "loss" } }];
    const trainer = climber({ runDir: scratchDir(), epochs: 3, hooks }, (w) => -w);
    await trainer.train();
    expect(trainer.storage.latest()["test/loss"]).toBe(-3);
  });

  test("ModelStats records unscaled gradients, weights and embeddings", async () => {
    const [writer, model] = [memoryWriter(), { table: tf.variable(tf.zeros([2, 2])) }];
    const hooks = [{ type: "ModelStats", every: { epochs: 1 }, embeddings: "table" }];
    await toy({ model, hooks, writers: [writer], lossScale: true }, () => ({
      loss: model.table
        .mul([
          [3, 0],
          [0, -4],
        ])
        .sum(),
    })).train();
    expect(writer.records).toHaveLength(1);
    const [{ scalars, histograms, embeddings }] = writer.records;
    expect(scalars).toMatchObject({
      "gradientStats/zeros": 2,
      "gradientStats/norm/max": 5,
      "gradientStats/value/min": -4,
      lossScale: 65536,
    });
    expect(Object.keys(histograms)).toEqual(["weights/table", "gradients/table"]);
    expect(embeddings["embeddings/table"].shape).toEqual([2, 2]);
  });

  test("Profiler writes a Chrome trace of each part and each hook", async () => {
    const runDir = scratchDir();
    const trainer = toy({
      runDir,
      steps: 50,
      hooks: [
        { type: "Profiler", steps: 3, interrupt: true },
        { name: "mine", afterStep() {} },
      ],
    });
    await trainer.train();
    const { traceEvents } = JSON.parse(readFileSync(join(runDir, "trace.json"), "utf8"));
    for (const name of ["forward", "backward", "update", "mine.afterStep"])
      expect(traceEvents.filter((event) => event.name === name)).toHaveLength(3);
    const [forward, backward] = ["forward", "backward"].map((name) => traceEvents.find((event) => event.name === name));
    expect(backward.ts).toBeGreaterThanOrEqual(forward.ts + forward.dur);
    expect(traceEvents.some(({ name }) => name === "data")).toBe(true);
    expect(trainer.step).toBe(5);
  });

  test("a hook that leaks is named once, and innocent ones are not", async () => {
    const shift = {
      name: "shift",
      beforeStep: (trainer) => Object.assign(trainer, { batch: { x: trainer.batch.x.add(1) } }),
    };
    const run = async (...hooks) => {
      const trainer = toy({ steps: 40, data: { val: samples(1) }, hooks: [{ type: "Ema" }, ...hooks] });
      const warn = vi.spyOn(trainer.logger, "warn");
      await trainer.train();
      return warn.mock.calls.flat();
    };
    const leaky = { name: "leaky", afterStep: () => tf.scalar(1) };
    expect(await run(shift)).toEqual([]);
    expect(await run(leaky)).toEqual([expect.stringMatching(/^Hook "leaky" leaks tensors/)]);
    expect(await run(shift, leaky)).toEqual([expect.stringMatching(/^Hook "leaky" leaks tensors/)]);
    await expect(run(leaky, { type: "LeakWatch", action: "throw" })).rejects.toThrow(/"leaky" leaks/);
  });

  test("Logger prints the mean of a window, or a debiased moving average", async () => {
    for (const [options, shown] of [
      [{ window: 2 }, "-1.5000"],
      [{ smoothing: 0.5 }, "-1.4286"],
    ]) {
      const trainer = climber({ epochs: 3, hooks: [{ type: "Logger", ...options }] }, () => 0);
      const info = vi.spyOn(trainer.logger, "info");
      await trainer.train();
      expect(info).toHaveBeenCalledWith(expect.stringContaining(`step 3/3  loss ${shown}`));
    }
  });

  test("a writer that fails does not stop the run", async () => {
    const good = memoryWriter();
    await toy({ epochs: 2, writers: [{ write: () => Promise.reject(new Error("down")) }, good] }).train();
    expect(good.records.map(({ step }) => step)).toEqual([2, 4]);
  });

  test("the learning-rate finder suggests a rate that converges, and leaves the trainer as it was", async () => {
    const options = { optimizer: { type: "SGD", lr: 0.01, momentum: 0.5 }, data: { train: samples(3, 3) }, steps: 5 };
    const [searched, plain] = [toy(options), toy(options)];
    const tensors = tf.memory().numTensors;
    const { suggestion, points } = await findLearningRate(searched, { minLr: 1e-4, maxLr: 100 });
    expect(suggestion).toBeGreaterThan(0.01);
    expect(suggestion).toBeLessThan(1);
    expect(points.length).toBeLessThan(100);
    expect([searched.w(), searched.step, tf.memory().numTensors]).toEqual([0, 0, tensors]);
    await searched.train();
    await plain.train();
    expect(searched.w()).toBe(plain.w());
  });
});
