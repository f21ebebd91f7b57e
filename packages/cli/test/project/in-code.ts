import { defineConfig, tf } from "treadle";
import { Regressor } from "./parts.js";

export default defineConfig({
  trainer: Regressor,
  engine: "wasm",
  model: { slope: tf.variable(tf.scalar(0)) },
  data: { train: [{ x: Float32Array.of(1), y: Float32Array.of(2) }], batchSize: 1 },
  optimizer: { type: "HalfStep", lr: 0.5 },
  scheduler: (step, { lr }) => lr / (step + 1),
  hooks: [
    { type: "Shout", word: "hey" },
    { type: "Checkpoint", keep: Infinity },
    { name: "bye", afterTrain: ({ step }) => console.log(`bye ${step}`) },
  ],
  epochs: 2,
});
