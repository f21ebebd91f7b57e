// The JavaScript time of recording a forward and backward pass on the native engine, with Treadle's tape and with
// tfjs's own. The results are disposed unread, so no arithmetic runs.
import { tf, useEngine } from "treadle";
import { cnn, gpt, mlp, resnet } from "./workloads.mjs";

await useEngine("native");
const engine = tf.engine();
// Treadle's methods are the engine's own properties, and tfjs's are still on its prototype.
const ours = Object.fromEntries(Object.entries(engine).filter(([, value]) => typeof value === "function"));
const stock = Object.fromEntries(Object.keys(ours).map((name) => [name, Object.getPrototypeOf(engine)[name]]));

function medianMs(step, count) {
  const times = Array.from({ length: count }, () => {
    const start = performance.now();
    tf.tidy(step);
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[Math.floor(count / 2)];
}

const rows = [];
for (const [methods, column] of [
  [ours, "treadle"],
  [stock, "tfjs"],
]) {
  Object.assign(engine, methods);
  // Only Treadle's tape has the gradients of these.
  if (methods === stock) for (const name of ["Dense", "SoftmaxCrossEntropy"]) tf.unregisterKernel(name, "native");
  for (const [i, make] of [mlp, cnn, resnet, gpt].entries()) {
    const { model, batchSize, sample, loss } = make(tf);
    const { x, y } = sample();
    const batch = {
      x: x.shape ? tf.zeros([batchSize, ...x.shape]) : tf.zeros([batchSize, x.length], "int32"),
      y: tf.zeros([batchSize, y.length], "int32"),
    };
    const variables = model.trainableWeights?.map((weight) => weight.read()) ?? Object.values(model);
    const buffers = model.nonTrainableWeights?.map((weight) => [weight, weight.read().clone()]) ?? [];
    const step = () => {
      tf.variableGrads(() => loss(batch), variables);
      for (const [weight, value] of buffers) weight.write(value);
    };
    rows[i] = { workload: make.name, ...rows[i], [column]: medianMs(step, column === "treadle" ? 400 : 100) };
  }
}
console.log("workload  Treadle ms  tfjs ms  ratio");
for (const { workload, treadle, tfjs } of rows) {
  console.log(
    workload.padEnd(9),
    treadle.toFixed(3).padStart(10),
    tfjs.toFixed(3).padStart(8),
    (treadle / tfjs).toFixed(2).padStart(6),
  );
}
