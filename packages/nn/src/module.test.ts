import fc from "fast-check";
import {
  BatchNorm,
  binaryCrossEntropyWithLogits,
  Conv2d,
  childState,
  crossEntropy,
  Dropout,
  describeGradient,
  detachTensors,
  Embedding,
  gelu,
  InstanceNorm,
  initializers,
  LayerNorm,
  Linear,
  layerDims,
  Module,
  MultiHeadAttention,
  mapTensors,
  minMaxScale,
  minMaxSlices,
  mseLoss,
  namedWeights,
  Sequential,
  setSeed,
  setTrainable,
  setTraining,
  TransformerLayer,
  tf,
} from "treadle";
import { describe, expect, test } from "vitest";
import { describeEngines } from "../../../test/support/engines.js";

const paths = (model) => namedWeights(model).map(({ path }) => path);
const trainable = (model) => namedWeights(model).flatMap((weight) => (weight.trainable ? [weight.path] : []));
const values = (tensor) => [...tensor.dataSync()];

function stockModel() {
  const inner = tf.sequential({
    layers: [tf.layers.dense({ units: 2, inputShape: [3] }), tf.layers.batchNormalization()],
  });
  const input = tf.input({ shape: [3] });
  return tf.model({ inputs: input, outputs: tf.layers.dense({ units: 1, name: "head_1" }).apply(inner.apply(input)) });
}

class Net extends Module {
  stem = new Sequential(new Linear(3, 4), tf.relu, new BatchNorm(4), new Dropout(0.5));
  heads = { left: [new Linear(4, 2, { bias: false })] };
  gain = this.parameter(tf.ones([2]));
  calls = this.buffer(tf.scalar(0));
  code = this.constant(tf.ones([2]));
  forward(x) {
    return this.heads.left[0].forward(this.stem.forward(x)).mul(this.gain).add(this.code);
  }
}

describe("paths", () => {
  test("of a module follow its fields", () => {
    const stem = ["0.weight", "0.bias", "2.weight", "2.bias", "2.running_mean", "2.running_var"];
    expect(paths(new Net())).toEqual([...stem.map((path) => `stem.${path}`), "heads.left.0.weight", "gain", "calls"]);
    expect(paths(new Sequential({ norm: new LayerNorm(2), act: gelu }))).toEqual(["norm.weight", "norm.bias"]);
  });

  test("of a layers model are the same each time it is built, frozen or not", () => {
    const norm = ["gamma", "beta", "moving_mean", "moving_variance"].map((name) => `1.1.${name}`);
    const expected = ["1.0.kernel", "1.0.bias", ...norm, "head_1.kernel", "head_1.bias"];
    const [first, second] = [stockModel(), stockModel()];
    second.layers[1].trainable = false;
    expect([paths(first), paths(second)]).toEqual([expected, expected]);
    expect(
      namedWeights(first)
        .map(({ kind, layout }) => layout ?? kind[0])
        .join(),
    ).toBe("linear,p,p,p,b,b,linear,p");
  });

  test("reach into wrappers and cells, and hold no automatic name", () => {
    const build = () =>
      tf.sequential({
        layers: [
          tf.layers.conv1d({ filters: 2, kernelSize: 1, inputShape: [4, 2] }),
          tf.layers.prelu(),
          tf.layers.bidirectional({ layer: tf.layers.lstm({ units: 2, returnSequences: true }) }),
          tf.layers.timeDistributed({ layer: tf.layers.dense({ units: 2 }) }),
          tf.layers.rnn({ cell: [tf.layers.gruCell({ units: 2 }), tf.layers.simpleRNNCell({ units: 2 })] }),
        ],
      });
    const model = build();
    expect(paths(model)).toEqual(paths(build()));
    expect(trainable(model)).toHaveLength(model.trainableWeights.length);
    expect(paths(model)).toEqual(
      expect.arrayContaining(["2.backwardLayer.cell.kernel", "3.layer.bias", "4.cell.cells.1.bias"]),
    );
    setTrainable(model, false);
    expect(trainable(model)).toEqual([]);
    setTrainable(model.layers[3], true);
    expect(trainable(model)).toEqual(["3.layer.kernel", "3.layer.bias"]);
    setTrainable(model, true);
    expect(trainable(model)).toEqual(paths(model));
  });

  test("list a shared variable once, and load it from either path", () => {
    const tied = new Sequential(new Linear(1, 1, { bias: false }), new Linear(1, 1, { bias: false }));
    tied.stages[1].weight = tied.stages[0].weight;
    expect(paths({ tied, again: tied })).toEqual(["tied.0.weight"]);
    tied.loadStateDict({ "1.weight": tf.tensor([[3]]) });
    expect(values(tied.forward(tf.ones([1])))).toEqual([9]);
  });

  test("of any nesting of records and lists lead to their variables", () => {
    const { tree } = fc.letrec((tie) => ({
      tree: fc.oneof(
        { maxDepth: 3 },
        fc.constant(0).map(() => tf.variable(tf.scalar(1))),
        fc.array(tie("tree"), { maxLength: 3 }),
        fc.dictionary(fc.constantFrom("a", "b", "7"), tie("tree")),
      ),
    }));
    const count = (node) =>
      node instanceof tf.Variable ? 1 : Object.values(node).reduce((sum, item) => sum + count(item), 0);
    const property = fc.property(tree, (root) => {
      const weights = namedWeights({ root });
      expect(weights).toHaveLength(count(root));
      for (const { path, variable } of weights)
        expect(path.split(".").reduce((node, key) => node[key], { root })).toBe(variable);
    });
    fc.assert(property, { seed: 1, numRuns: 50 });
  });

  test("are refused for cycles, clashes, deep nesting and what is no model", () => {
    const net = new Net();
    net.stem.parent = net;
    expect(() => paths(net)).toThrow("model.stem.parent leads back to the model");
    expect(() => net.eval()).toThrow(/leads back/);
    const variable = () => tf.variable(tf.scalar(1));
    expect(() => paths({ "a.b": variable(), a: { b: variable() } })).toThrow('two weights have the path "a.b"');
    expect(() => paths({ w: tf.scalar(1) })).toThrow(/model\.w: expected a tf.Variable.*tf\.variable\(tensor\)/);
    expect(() => paths(undefined)).toThrow(/model: expected a Module.*got nothing/);
    expect(() => paths(Promise.resolve())).toThrow(/await it/);
    expect(() => paths(new Sequential(tf.layers.dense({ units: 1 })))).toThrow(
      "model.0: this Dense layer is not built",
    );
    const nest = (depth) => (depth === 0 ? variable() : { a: nest(depth - 1) });
    expect(paths(nest(200))).toHaveLength(1);
    expect(() => paths(nest(201))).toThrow(/more than 200 deep/);
  });
});

describe("freezing", () => {
  test("of a layers model shows at once in weights listed earlier", () => {
    const model = stockModel();
    const weights = namedWeights(model);
    const flags = () => weights.map((weight) => Number(weight.trainable)).join("");
    expect(flags()).toBe("11110011");
    model.layers[1].layers[0].trainable = false;
    expect(flags()).toBe("00110011");
    model.trainable = false;
    expect(flags()).toBe("00000000");
    setTrainable(model, true);
    expect(flags()).toBe("11110011");
  });

  test("of a record can be undone, and never makes a buffer trainable", () => {
    const model = { w: tf.variable(tf.scalar(1)), count: tf.variable(tf.scalar(0), false), net: new BatchNorm(1) };
    setTrainable(model, false);
    expect(trainable(model)).toEqual([]);
    setTrainable(model, true);
    expect(trainable(model)).toEqual(["w", "net.weight", "net.bias"]);
  });

  test("shows in the summary", () => {
    const model = new Sequential(new Linear(100, 20).freeze(), new BatchNorm(20));
    expect(model.summary()).toContain("0.weight        [100, 20]  2,000  frozen\n");
    expect(model.summary()).toContain("2,060 parameters (40 trainable, 2,020 frozen), 40 values in buffers");
  });
});

describe("wrong use", () => {
  test.each([
    [() => new Conv2d(3, 4, 3).forward(tf.ones([1, 3, 8, 8])), /Conv2d\(3, 4\).*channels-last.*\[0, 2, 3, 1\]/],
    [() => new Conv2d(1, 1, 3).forward(tf.ones([1, 2, 8, 1])), /Conv2d.*at least \[3, 3\]/],
    [() => new Conv2d(3, 4, 3, { groups: 2 }), /groups: expected a divisor/],
    [() => new Conv2d(3, 4, 3, { padding: "same", stride: 2 }), /padding as a number/],
    [() => new Conv2d(3, 4, 3, { strides: 2 }), /unknown option "strides"/],
    [() => new Linear(2, 0), /outFeatures: expected a whole number of at least 1; got 0/],
    [() => new Linear(2, 2).forward(tf.ones([1, 2], "int32")), /Linear\(2, 2\): expected a float32 input/],
    [() => new Linear(2, 2, { weightInit: initializers.zeros }), /returns a tensor of shape \[2, 2\]/],
    [() => new BatchNorm(2).forward(tf.ones([1, 2])), /more than one value per channel/],
    [() => new InstanceNorm(2).forward(tf.ones([3, 2])), /InstanceNorm\(2\)/],
    [() => new LayerNorm([2, 3]).forward(tf.ones([3, 3])), /\[\.\.\., 2, 3\]/],
    [() => new Dropout(1.5), /from 0 to 1/],
    [() => new Sequential(Dropout), /stage 0: expected a module made with new/],
    [() => new Sequential({ train: tf.relu }), /Rename the stage/],
    [
      () =>
        new MultiHeadAttention(2, 1).apply([tf.ones([1, 3, 2]), undefined, undefined, { attnMask: tf.ones([1, 3]) }]),
      /attnMask/,
    ],
    [() => new TransformerLayer(2, 1, { crossAttention: true }).forward(tf.ones([1, 1, 2])), /memory/],
    [() => new Module().forward(), /no forward method/],
    [() => crossEntropy(tf.ones([2, 3, 4]), tf.zeros([2, 4])), /labels of shape \[2, 3\].*channels-last/],
    [() => crossEntropy(tf.ones([2, 1]), tf.zeros([2])), /binaryCrossEntropyWithLogits/],
    [() => crossEntropy(tf.ones([2, 3]), tf.zeros([2]), { weight: [1, 2] }), /each of 3 classes/],
    [() => mseLoss(tf.ones([2, 2]), tf.ones([2])), /target of shape \[2, 2\]/],
    [() => mseLoss(tf.ones([2]), tf.ones([2]), { reduction: "avg" }), /"mean", "sum" or "none"/],
  ])("is explained: %#", (misuse, message) => expect(misuse).toThrow(message));
});

describeEngines("a module", () => {
  const batch = () =>
    tf.tensor([
      [1, 2, 3],
      [0, -1, 5],
      [2, 2, -4],
    ]);

  test("survives the tidy it was built in, and leaks nothing", () => {
    const x = batch();
    const before = tf.memory().numTensors;
    for (const net of [tf.tidy(() => new Net()), new Net()]) {
      const built = tf.memory().numTensors;
      net.apply(x, { training: true }).dispose();
      net.predict(x).dispose();
      expect(tf.memory().numTensors).toBe(built);
      net.dispose();
      net.dispose();
    }
    expect(tf.memory().numTensors).toBe(before);
  });

  test("takes a mode for one call, and keeps statistics in evaluation and while frozen", () => {
    setSeed(0);
    const net = new Net();
    const mean = () => values(net.stateDict()["stem.2.running_mean"]);
    expect(values(net.apply(batch(), { training: false }))).toEqual(values(net.predict(batch())));
    expect(net.modules().every((module) => module.training)).toBe(true);
    net.freeze().forward(batch());
    expect(mean()).toEqual([0, 0, 0, 0]);
    setTraining({ net }, false);
    net.unfreeze().apply(batch(), { training: true });
    expect(mean()).not.toEqual([0, 0, 0, 0]);
    expect(net.modules().some((module) => module.training)).toBe(false);
  });

  test("trains a layers model as its child, in its own mode", () => {
    setSeed(0);
    const net = new Sequential(stockModel(), new Linear(1, 2));
    const mean = () => values(net.stateDict()["0.1.1.moving_mean"]);
    net.predict(batch());
    expect(mean()).toEqual([0, 0]);
    const { grads } = tf.variableGrads(() => net.forward(batch()).square().sum(), net.trainableVariables());
    expect(Object.keys(grads)).toHaveLength(8);
    const learned = mean();
    expect(learned).not.toEqual([0, 0]);
    net.freeze().forward(batch());
    expect(mean()).toEqual(learned);
  });

  test("loads a state whole or not at all, and a snapshot keeps its values", () => {
    const [source, target] = [new Linear(3, 2), new Linear(3, 2)];
    const snapshot = detachTensors(target.stateDict());
    const first = values(target.weight);
    expect(() => target.loadStateDict({ weight: source.weight, bias: tf.ones([3]) })).toThrow(
      /bias: expected shape \[2\]/,
    );
    expect(() => target.loadStateDict({ weight: source.weight, b: source.bias })).toThrow(
      "Missing: bias. Unexpected: b.",
    );
    expect(values(target.weight)).toEqual(first);
    const report = target.loadStateDict({ weight: source.weight, b: source.bias }, { strict: false });
    expect(report).toEqual({ missing: ["bias"], unexpected: ["b"] });
    expect(values(target.weight)).toEqual(values(source.weight));
    target.loadStateDict(snapshot);
    tf.dispose(snapshot);
    expect(values(target.weight)).toEqual(first);
  });

  test("drops the right share with a new mask each call, the same for the same seed", () => {
    const [layer, x] = [new Dropout(0.25), tf.ones([4000])];
    const draw = () => {
      setSeed(0);
      return [values(layer.forward(x)), values(layer.forward(x))];
    };
    const [first, second] = draw();
    expect(first).not.toEqual(second);
    expect(draw()).toEqual([first, second]);
    expect(Math.abs(first.filter((value) => value === 0).length - 1000)).toBeLessThan(120);
    expect(Math.max(...first)).toBeCloseTo(4 / 3);
    expect(values(new Dropout(1).forward(tf.ones([2])))).toEqual([0, 0]);
  });

  test("gives attention weights that respect masks and dropout", () => {
    setSeed(0);
    const attention = new MultiHeadAttention(2, 1, { dropout: 0.5 }).eval();
    const x = tf.zeros([2, 2, 2]);
    const masks = {
      isCausal: true,
      keyPaddingMask: tf.tensor(
        [
          [0, 0],
          [1, 0],
        ],
        undefined,
        "int32",
      ),
    };
    expect(values(attention.forwardWithWeights(x, x, x, masks).weights)).toEqual([1, 0, 0.5, 0.5, 0, 0, 0, 1]);
    expect(new Set(values(attention.train().forwardWithWeights(tf.zeros([2, 4, 2])).weights))).toEqual(
      new Set([0, 0.5]),
    );
  });

  test("with cross-attention alone keeps each position from its own memory", () => {
    const layer = new TransformerLayer(4, 2, { selfAttention: false, crossAttention: true, dimFeedforward: 4 }).eval();
    const [x, memory, memoryMask] = [tf.randomNormal([1, 3, 4]), tf.randomNormal([1, 3, 4]), tf.eye(3).cast("bool")];
    const run = (given) => layer.forward(x, { memory: given, memoryMask }).arraySync()[0];
    const [before, after] = [run(memory), run(memory.add(tf.tensor([[5], [0], [0]])))];
    expect(after[0]).toEqual(before[0]);
    expect(after[1]).not.toEqual(before[1]);
  });

  test("looks up float32 indices, and refuses one outside the table", () => {
    const table = new Embedding(3, 1, { paddingIdx: 0, weightInit: initializers.constant(2) });
    expect(table.forward(tf.tensor([0, 2])).arraySync()).toEqual([[0], [2]]);
    expect(() => table.forward(tf.tensor([3])).dataSync()).toThrow();
  });

  test.each([
    [initializers.xavierUniform(2), 2 * Math.sqrt(2 / 720)],
    [initializers.xavierNormal(), Math.sqrt(2 / 720)],
    [initializers.kaimingUniform({ a: 1 }), Math.sqrt(1 / 144)],
    [initializers.kaimingNormal({ mode: "fanOut" }), Math.sqrt(2 / 576)],
    [initializers.normal(0, 0.02), 0.02],
    [initializers.uniform(-3, 3), Math.sqrt(3)],
  ])("starts from a custom initializer: %#", (weightInit, std) => {
    setSeed(0);
    const weight = values(new Conv2d(16, 64, 3, { weightInit }).weight);
    expect(Math.hypot(...weight) / Math.sqrt(weight.length) / std).toBeCloseTo(1, 1);
  });
});

describeEngines("a loss", () => {
  const logits = () =>
    tf.tensor([
      [1, 2, 3],
      [0, -1, 5],
    ]);

  test("takes labels as default collation gives them", () => {
    const expected = values(crossEntropy(logits(), tf.tensor([2, 0], [2], "int32")));
    expect(values(crossEntropy(logits(), tf.tensor([2, 0])))).toEqual(expected);
    expect(values(crossEntropy(logits(), tf.tensor([2, 0], [2, 1], "int32")))).toEqual(expected);
  });

  test("pairs [B] with [B, 1] element by element", () => {
    const [flat, column] = [tf.tensor([1, 0]), tf.tensor([[1], [0]])];
    expect([mseLoss(column, flat), mseLoss(flat, column)].flatMap(values)).toEqual([0, 0]);
    const weighted = binaryCrossEntropyWithLogits(column, flat, { weight: [0, 1], reduction: "none" });
    expect(weighted.arraySync()).toEqual([[0], [expect.closeTo(Math.LN2)]]);
  });

  test("over ignored targets alone, or over none, is 0 with a weight of 0", () => {
    const ignored = tf.tensor([-100, -100]);
    for (const [scores, labels] of [
      [logits(), ignored],
      [tf.zeros([0, 3]), tf.zeros([0])],
    ]) {
      const { loss, weight } = crossEntropy(scores, labels, { withWeight: true });
      expect([loss, weight].flatMap(values)).toEqual([0, 0]);
    }
    expect(values(tf.grad((x) => crossEntropy(x, ignored))(logits())).map(Math.abs)).toEqual([0, 0, 0, 0, 0, 0]);
  });

  test("allows a class to be ruled out by a logit of minus infinity", () => {
    const loss = crossEntropy(
      tf.tensor([
        [-Infinity, 0, 0],
        [-Infinity, 1, 2],
      ]),
      tf.tensor([1, -100]),
    );
    expect(values(loss)[0]).toBeCloseTo(Math.LN2);
  });

  test.each([3, -1, 0.5, Number.NaN])("never passes over the label %d", (label) => {
    expect(() => crossEntropy(logits(), tf.tensor([0, label]))).toThrow(
      `labels from 0 to 2, or -100 to ignore; got ${label}`,
    );
    // As when the labels are still being computed.
    const backend = tf.backend();
    backend.peek = () => undefined;
    try {
      const { value, grad } = tf.valueAndGrad((x) => crossEntropy(x, tf.tensor([0, label])))(logits());
      expect(values(value)).toEqual([Number.NaN]);
      expect(values(grad).some(Number.isNaN)).toBe(true);
    } finally {
      delete backend.peek;
    }
  });

  test("of two pieces, combined by weight, is the whole batch's", () => {
    const options = { weight: [0.5, 2, 1], ignoreIndex: -1, labelSmoothing: 0.1, withWeight: true };
    const row = fc.array(fc.integer({ min: -5, max: 5 }), { minLength: 3, maxLength: 3 });
    const piece = fc.array(fc.tuple(row, fc.integer({ min: -1, max: 2 })), { minLength: 2, maxLength: 2 });
    const total = (samples) => {
      const [scores, labels] = [0, 1].map((part) => tf.tensor(samples.map((sample) => sample[part])));
      const { loss, weight } = crossEntropy(scores, labels, options);
      return values(loss.mul(weight))[0];
    };
    const property = fc.property(piece, piece, (a, b) => Math.abs(total(a) + total(b) - total([...a, ...b])) < 1e-3);
    fc.assert(property, { seed: 1, numRuns: 15 });
  });
});

describeEngines("tensor utilities", () => {
  test("map and detach nested tensors, leaving the original alone", () => {
    const nested = { list: [tf.scalar(1), "text"], map: new Map([["k", tf.scalar(2)]]), none: null };
    const doubled = mapTensors(nested, (tensor) => tensor.mul(2));
    expect([nested.list[0], doubled.list[0], doubled.map.get("k")].flatMap(values)).toEqual([1, 2, 4]);
    expect([doubled.list[1], doubled.none]).toEqual(["text", null]);
    expect(values(tf.grad((x) => x.mul(detachTensors({ x: [x] }).x[0]))(tf.scalar(3)))).toEqual([3]);
    nested.self = nested;
    expect(() => mapTensors(nested, (tensor) => tensor)).toThrow(/contains itself/);
  });

  test("pick a child's state, pair layer sizes and describe a gradient", () => {
    expect(childState({ "a.b.w": 1, "a.bc.w": 2, "a.b.c.w": 3 }, "a.b")).toEqual({ w: 1, "c.w": 3 });
    expect([[], [1], [1, 2, 3]].map(layerDims)).toEqual([
      [],
      [],
      [
        [1, 2],
        [2, 3],
      ],
    ]);
    expect(describeGradient(tf.tensor([1, -3]), "head")).toBe("head | 2.00000 | 1.00000 | -3.00000");
  });

  test("rescale by minimum and maximum, constants too", () => {
    expect(values(minMaxSlices(tf.tensor([[[1, 3, 2]], [[7, 7, 7]]])))).toEqual([0, 1, 0.5, 0, 0, 0]);
    for (const make of [(list) => list, (list) => tf.tensor(list)]) {
      const scaled = (list) => [minMaxScale(make(list), -1, 1)].flatMap((x) => [...(x.dataSync?.() ?? x)]);
      expect([scaled([1, 3, 2]), scaled([4, 4])]).toEqual([
        [-1, 1, 0],
        [-1, -1],
      ]);
    }
  });
});
