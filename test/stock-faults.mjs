// Checks the faults of stock TensorFlow.js in a fresh process: node stock-faults.mjs ENGINE before|after [SEED]
// Each check runs through Treadle's `tf` and through the program's own import. It prints a digest of a seeded run.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";

const [engine, order, seed = "0"] = process.argv.slice(2);
if (order === "before") await Promise.all([import("@tensorflow/tfjs"), import("@tensorflow/tfjs-core")]);
const treadle = await import("treadle");
const own = await import("@tensorflow/tfjs");
const { namedWeights, setSeed, useEngine } = treadle;
await useEngine(engine);

const values = (tensor) => Array.from(tensor.dataSync());

function close(tensor, expected) {
  const actual = values(tensor);
  assert.ok(
    actual.length === expected.length && actual.every((value, i) => Math.abs(value - expected[i]) < 1e-4),
    `expected ${expected}, but got ${actual}`,
  );
}

function layerGradient(tf, layer, x) {
  layer.apply(x);
  const weight = layer.trainableWeights[0].read();
  return tf.variableGrads(() => layer.apply(x).sum(), [weight]).grads[weight.name];
}

function checkGradients(tf) {
  const gradient = (f, shape) => tf.grad((x) => f(x).sum())(tf.ones(shape));
  close(
    gradient((x) => x.cumsum(0), [2, 2]),
    [2, 2, 1, 1],
  );
  close(
    gradient((x) => tf.mirrorPad(x, [[2, 1]], "reflect"), [3]),
    [1, 3, 2],
  );
  close(
    gradient((x) => tf.image.resizeBilinear(x, [1, 4], false, true), [1, 1, 2, 1]),
    [2, 2],
  );
  close(
    gradient((x) => tf.layers.upSampling2d({ size: [1, 2], interpolation: "bilinear" }).apply(x), [1, 1, 2, 1]),
    [1.5, 2.5],
  );
  close(
    gradient((x) => tf.avgPool(x, 3, 2, "same"), [1, 1, 4, 1]),
    [1 / 3, 1 / 3, 5 / 6, 1 / 2],
  );
  close(
    gradient((x) => tf.maxPool(x.mul([[1], [4], [3], [2]]), 3, 2, "same"), [1, 1, 4, 1]),
    [0, 4, 3, 0],
  );
  close(tf.grad(tf.grad((x) => x.mul(x.exp())))(1), [8.15485]);

  const image = tf.ones([1, 5, 5, 1]);
  close(
    gradient((w) => tf.conv2d(image, w, 1, "valid", "NHWC", 2), [2, 2, 1, 1]),
    [9, 9, 9, 9],
  );
  for (const activation of ["linear", "relu"]) {
    const options = { filters: 1, kernelSize: 2, dilationRate: 2, kernelInitializer: "ones", activation };
    close(layerGradient(tf, tf.layers.conv2d(options), image), [9, 9, 9, 9]);
  }
  close(
    gradient((w) => tf.matMul(tf.ones([2, 2, 2]), w), [2, 2]),
    [4, 4, 4, 4],
  );
  close(layerGradient(tf, tf.layers.dense({ units: 2 }), tf.ones([2, 2, 2])), [4, 4, 4, 4]);
  close(
    gradient(
      (x) =>
        tf.gatherND(x, [
          [0, 1],
          [0, 1],
        ]),
      [2, 2],
    ),
    [0, 2, 0, 0],
  );
  close(
    gradient((x) => tf.einsum("ij,jk->ik", x, tf.ones([2, 3])), [1, 2]),
    [3, 3],
  );
  // Along a row of three, a filter [a, b] gives the input the gradient [a, a + b, b].
  const slope = (w) => tf.grad((x) => tf.conv2d(x, w, 1, "valid").sum())(tf.ones([1, 1, 3, 1]));
  close(
    gradient((w) => slope(w).square(), [1, 2, 1, 1]),
    [6, 6],
  );
  close(
    gradient((x) => tf.gather(x, [0, 0, 2]), [3, 2]),
    [2, 2, 0, 0, 1, 1],
  );
  close(
    layerGradient(tf, tf.layers.embedding({ inputDim: 3, outputDim: 2 }), tf.tensor([[0, 0, 2]])),
    [2, 2, 0, 0, 1, 1],
  );
  assert.deepEqual(values(tf.clipByValue([Number.NaN], -1, 1)), [Number.NaN]);
}

function checkOptimizers(tf) {
  const train = (make, swap) => {
    const optimizer = make();
    const variables = [0, 1].map(() => tf.variable(tf.scalar(0)));
    const gradients = variables.map(({ name }, i) => ({ name, tensor: tf.scalar(1 - 2 * i) }));
    optimizer.applyGradients(gradients);
    optimizer.applyGradients(swap ? gradients.toReversed() : gradients);
    return tf.stack(variables);
  };
  close(
    train(() => tf.train.adam(0.1), true),
    [-0.2, 0.2],
  );
  for (const name of ["adadelta", "adagrad", "adamax", "momentum", "rmsprop"]) {
    const make = () => tf.train[name](0.1, 0.9, name === "rmsprop" ? 0.5 : undefined);
    assert.deepEqual(values(train(make, true)), values(train(make, false)), name);
  }
}

function checkLayers(tf) {
  const masks = () => {
    const layer = tf.layers.dropout({ rate: 0.5, seed: 3 });
    return [0, 1].map(() => values(layer.apply(tf.ones([64]), { training: true })));
  };
  const [first, second] = masks();
  assert.notDeepEqual(first, second);
  assert.deepEqual(masks(), [first, second]);

  const norm = tf.layers.batchNormalization({ epsilon: 0 });
  const x = tf.tensor([[1], [5]]);
  norm.apply(x);
  norm.trainable = false;
  close(norm.apply(x, { training: true }), [1, 5]);
  close(tf.concat(norm.getWeights()), [1, 0, 0, 1]);

  const paths = () =>
    namedWeights(tf.sequential({ layers: [tf.layers.dense({ inputShape: [1], units: 1 })] })).map(({ path }) => path);
  assert.deepEqual(paths(), paths());
}

async function checkYielding(tf) {
  let fired = false;
  setTimeout(() => {
    fired = true;
  }, 1);
  const x = tf.scalar(1);
  for (let i = 0; i < 1e6 && !fired; i++) await x.data();
  assert.ok(fired, "a loop that awaits data() starves timers");
}

function seededRun(tf) {
  setSeed(Number(seed));
  const layers = [
    tf.layers.dense({ inputShape: [4], units: 8, activation: "relu" }),
    tf.layers.dropout({ rate: 0.3 }),
    tf.layers.gaussianNoise({ stddev: 0.1 }),
    tf.layers.dense({ units: 1 }),
  ];
  const model = tf.sequential({ layers });
  const optimizer = tf.train.adam(0.01);
  for (let step = 0; step < 3; step++) {
    const x = tf.dropout(tf.randomNormal([8, 4]).add(tf.randomUniform([4])), 0.1);
    optimizer.minimize(() => model.apply(x, { training: true }).square().mean());
  }
  return model.getWeights().flatMap(values);
}

// With another seed, only the digest is wanted.
for (const tf of seed === "0" ? [treadle.tf, own] : []) {
  checkGradients(tf);
  checkOptimizers(tf);
  checkLayers(tf);
  await checkYielding(tf);
  // An earlier import holds the stock op, which takes a seed of 0 for none.
  if (tf !== own || order === "after") {
    assert.deepEqual(...[0, 1].map(() => values(tf.randomNormal([4], 0, 1, "float32", 0))));
  }
  assert.deepEqual(seededRun(tf), seededRun(tf));
}
console.log(
  createHash("sha256")
    .update(Float32Array.from(seededRun(treadle.tf)))
    .digest("hex"),
);
