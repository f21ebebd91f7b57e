// The benchmark models, in plain TensorFlow.js, as a user would write them. torch_peer.py holds their twins.
// A step is forward, backward, Adam at 1e-3, and reading the loss.
// Each gives { model, batchSize, sample(), loss(batch) }.

const noise = (size) => Float32Array.from({ length: size }, () => Math.random() * 2 - 1);
const labels = (count, classes) => Int32Array.from({ length: count }, () => Math.floor(Math.random() * classes));

export function classifier(tf, model, shape, batchSize = 64) {
  return {
    model,
    batchSize,
    sample: () => ({ x: { data: noise(shape.reduce((a, b) => a * b)), shape }, y: labels(1, 10) }),
    loss: ({ x, y }) =>
      tf.losses.softmaxCrossEntropy(tf.oneHot(tf.reshape(y, [-1]), 10), model.apply(x, { training: true })),
  };
}

export function mlp(tf) {
  const layers = [
    tf.layers.dense({ inputShape: [784], units: 256, activation: "relu" }),
    tf.layers.dense({ units: 128, activation: "relu" }),
    tf.layers.dense({ units: 10 }),
  ];
  return classifier(tf, tf.sequential({ layers }), [784]);
}

export function cnn(tf) {
  const layers = [
    tf.layers.conv2d({ inputShape: [28, 28, 1], filters: 32, kernelSize: 3, padding: "same", activation: "relu" }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.conv2d({ filters: 64, kernelSize: 3, padding: "same", activation: "relu" }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.flatten(),
    tf.layers.dense({ units: 128, activation: "relu" }),
    tf.layers.dense({ units: 10 }),
  ];
  return classifier(tf, tf.sequential({ layers }), [28, 28, 1]);
}

export function resnet(tf) {
  const relu = (h) => tf.layers.reLU().apply(h);
  const convNorm = (h, filters, strides, kernelSize = 3) =>
    tf.layers
      .batchNormalization()
      .apply(tf.layers.conv2d({ filters, kernelSize, strides, padding: "same", useBias: false }).apply(h));
  const inputs = tf.input({ shape: [32, 32, 3] });
  let h = relu(convNorm(inputs, 16, 1));
  for (const [filters, strides] of [
    [16, 1],
    [32, 2],
    [64, 2],
  ]) {
    const shortcut = strides === 1 ? h : convNorm(h, filters, strides, 1);
    h = relu(tf.layers.add().apply([convNorm(relu(convNorm(h, filters, strides)), filters, 1), shortcut]));
  }
  const outputs = tf.layers.dense({ units: 10 }).apply(tf.layers.globalAveragePooling2d({}).apply(h));
  return classifier(tf, tf.model({ inputs, outputs }), [32, 32, 3]);
}

export function gpt(tf) {
  const [length, width, heads, vocabulary, depth] = [64, 128, 4, 96, 4];
  const model = {};
  const parameter = (name, initial) => {
    model[name] = tf.variable(initial);
    return model[name];
  };
  const matrix = (name, shape) => parameter(name, tf.randomNormal(shape, 0, 0.02));
  const layerNorm = (name) => {
    const gain = parameter(`${name}.gain`, tf.ones([width]));
    const bias = parameter(`${name}.bias`, tf.zeros([width]));
    return (x) => {
      const centred = x.sub(x.mean(-1, true));
      return centred.mul(centred.square().mean(-1, true).add(1e-5).rsqrt()).mul(gain).add(bias);
    };
  };
  const tokens = matrix("tokens", [vocabulary, width]);
  const positions = matrix("positions", [length, width]);
  const head = matrix("head", [width, vocabulary]);
  const blocks = Array.from({ length: depth }, (_, i) => ({
    norm1: layerNorm(`${i}.norm1`),
    qkv: matrix(`${i}.qkv`, [width, 3 * width]),
    out: matrix(`${i}.out`, [width, width]),
    norm2: layerNorm(`${i}.norm2`),
    up: matrix(`${i}.up`, [width, 4 * width]),
    down: matrix(`${i}.down`, [4 * width, width]),
  }));
  const future = (_, i) => (i % length > Math.floor(i / length) ? -1e9 : 0);
  const mask = tf.tensor2d(Array.from({ length: length * length }, future), [length, length]);
  const size = width / heads;
  const splitHeads = (t) => t.reshape([-1, length, heads, size]).transpose([0, 2, 1, 3]).reshape([-1, length, size]);
  const joinHeads = (t) => t.reshape([-1, heads, length, size]).transpose([0, 2, 1, 3]).reshape([-1, width]);
  return {
    model,
    batchSize: 16,
    sample: () => ({ x: labels(length, vocabulary), y: labels(length, vocabulary) }),
    loss({ x, y }) {
      let h = tf
        .gather(tokens, x.reshape([-1]))
        .reshape([-1, length, width])
        .add(positions)
        .reshape([-1, width]);
      for (const block of blocks) {
        const [q, k, v] = tf.split(block.norm1(h).matMul(block.qkv), 3, 1).map(splitHeads);
        const attention = tf.softmax(
          tf
            .matMul(q, k, false, true)
            .mul(size ** -0.5)
            .add(mask),
        );
        h = h.add(joinHeads(attention.matMul(v)).matMul(block.out));
        h = h.add(block.norm2(h).matMul(block.up).relu().matMul(block.down));
      }
      return tf.losses.softmaxCrossEntropy(tf.oneHot(y.reshape([-1]), vocabulary), h.matMul(head));
    },
  };
}

export function unet(tf) {
  const conv = (h, filters) =>
    tf.layers.conv2d({ filters, kernelSize: 3, padding: "same", activation: "relu" }).apply(h);
  const block = (h, filters) => conv(conv(h, filters), filters);
  const down = (h, filters) => block(tf.layers.maxPooling2d({ poolSize: 2 }).apply(h), filters);
  const up = (h, skip, filters) => {
    const enlarged = tf.layers.conv2dTranspose({ filters, kernelSize: 2, strides: 2 }).apply(h);
    return block(tf.layers.concatenate().apply([enlarged, skip]), filters);
  };
  const inputs = tf.input({ shape: [64, 64, 3] });
  const top = block(inputs, 16);
  const middle = down(top, 32);
  const outputs = tf.layers.conv2d({ filters: 4, kernelSize: 1 }).apply(up(up(down(middle, 64), middle, 32), top, 16));
  const model = tf.model({ inputs, outputs });
  return {
    model,
    batchSize: 8,
    sample: () => ({ x: { data: noise(64 * 64 * 3), shape: [64, 64, 3] }, y: labels(64 * 64, 4) }),
    loss: ({ x, y }) =>
      tf.losses.softmaxCrossEntropy(tf.oneHot(y.reshape([-1]), 4), model.apply(x, { training: true }).reshape([-1, 4])),
  };
}

/** An LSTM on sequences whose length changes with every step, from 16 to 48. */
export function rnn(tf) {
  const layers = [
    tf.layers.embedding({ inputDim: 96, outputDim: 64, inputShape: [null] }),
    tf.layers.lstm({
      units: 128,
      returnSequences: true,
      recurrentActivation: "sigmoid",
      recurrentInitializer: "glorotUniform",
    }),
    tf.layers.dense({ units: 96 }),
  ];
  const model = tf.sequential({ layers });
  let step = 0;
  return {
    model,
    batchSize: 32,
    sample: () => ({ x: labels(48, 96), y: labels(48, 96) }),
    loss({ x, y }) {
      const length = 16 + ((step++ * 7) % 33);
      const [tokens, targets] = [x, y].map((t) => t.slice([0, 0], [-1, length]));
      const logits = model.apply(tokens, { training: true }).reshape([-1, 96]);
      return tf.losses.softmaxCrossEntropy(tf.oneHot(targets.reshape([-1]), 96), logits);
    },
  };
}
