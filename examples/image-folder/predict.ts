// Names the class of each image with a model that main.ts trained. It needs no trainer and no training data.
import { inspectCheckpoint, loadWeights, readImageSample, tf, useEngine } from "treadle";
import { INPUT, Net } from "./model.js";

const [file, ...images] = process.argv.slice(2);
if (images.length === 0) {
  console.error("Usage: predict.ts model.safetensors IMAGE...");
  process.exit(2);
}

await useEngine();
const { classes } = (await inspectCheckpoint(file)).config as { classes: string[] };
const model = new Net(classes.length);
await loadWeights(model, file);

for (const image of images) {
  const { data, shape } = await readImageSample(image, INPUT);
  const chances = tf.tidy(() => [...tf.softmax(model.predict(tf.tensor(data, [1, ...shape]))).dataSync()]);
  const chance = Math.max(...chances);
  console.log(`${image}: ${classes[chances.indexOf(chance)]} (${(100 * chance).toFixed(0)}%)`);
}
