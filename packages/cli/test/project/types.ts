// Compiled, never run. Each line after an @ts-expect-error must fail, and every other must pass.
import { defineConfig } from "treadle";
import "./parts.js";

defineConfig({
  trainer: { type: "Regressor", power: 4 },
  data: { train: { type: "Points", slope: 1 }, batchSize: 1 },
  optimizer: { type: "AdamW", lr: 1e-3, weightDecay: 0.1 },
  scheduler: { type: "WarmupLR", warmupSteps: 5, schedule: { type: "Harmonic", offset: 2 } },
  writers: [{ type: "Csv", path: "a.csv" }],
});
defineConfig({
  _base_: "./run.yaml",
  data: { shuffle: false, valBatchSize: "{{_base_.data.batchSize}}" },
  optimizer: { lr: 0.1 },
  scheduler: { _delete_: true, type: "StepLR", stepSize: 2 },
  hooks: [{ name: "mine", afterStep: ({ step }) => step.toFixed() }],
});

// @ts-expect-error
defineConfig({ optimizer: { type: "AdamV", lr: 1 } });
// @ts-expect-error
defineConfig({ optimizer: { type: "AdamW", lr: 1, weigthDecay: 0 } });
// @ts-expect-error
defineConfig({ optimizer: { type: "HalfStep", lr: "fast" } });
// @ts-expect-error
defineConfig({ optimizer: { type: "HalfStep", lr: 1, momentum: 0.9 } });
// @ts-expect-error
defineConfig({ scheduler: { type: "OneCycleLR" } });
// @ts-expect-error
defineConfig({ scheduler: { type: "Harmonic", ofset: 1 } });
// @ts-expect-error
defineConfig({ hooks: [{ type: "Shoot", word: "a" }] });
// @ts-expect-error
defineConfig({ hooks: [{ type: "Shout", word: 1 }] });
// @ts-expect-error
defineConfig({ writers: [{ type: "Csv", file: "a.csv" }] });
// @ts-expect-error
defineConfig({ trainer: "Regresor" });
// @ts-expect-error
defineConfig({ trainer: { type: "Regressor", pwoer: 2 } });
// @ts-expect-error
defineConfig({ data: { train: { type: "Pionts", slope: 1 }, batchSize: 1 } });
// @ts-expect-error
defineConfig({ epoch: 3 });
// @ts-expect-error
defineConfig({ _base_: "./run.yaml", optimizer: { type: "AdamV" } });
// @ts-expect-error
defineConfig({ _base_: "./run.yaml", optimizer: { weigthDecay: 0 } });
// @ts-expect-error
defineConfig({ _base_: "./run.yaml", data: { batchSize: "many" } });
