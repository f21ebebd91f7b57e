import { readFileSync } from "node:fs";
import fc from "fast-check";
import { computeGradients, setSeed, tf, useEngine } from "treadle";
import {
  ABINet,
  CharsetMapper,
  greedyDecode,
  LanguageModel,
  multiLosses,
  TextAccuracy,
  TopKTextAccuracy,
  VisionModel,
} from "treadle/text";
import { beforeAll, describe, expect, test } from "vitest";
import { describeEngines } from "../../../test/support/engines.js";
import { editDistance } from "../src/evaluation/edit-distance.js";
import { predictedLengths } from "../src/models/branch.js";
import { attentionGuideLoss } from "../src/training/attention-guide.js";

const oracle = JSON.parse(readFileSync("test/oracles/text.json", "utf8"));

const TINY = {
  charset: { characters: "abc" },
  maxLength: 4,
  imageSize: [16, 64],
  dModel: 8,
  nhead: 2,
  dimFeedforward: 12,
  dropout: 0,
  stages: [
    { width: 4, blocks: 2, stride: 2 },
    { width: 8, blocks: 1, stride: 2 },
  ],
  encoderLayers: 1,
  keyLevels: 3,
  keyWidth: 4,
  languageLayers: 2,
  iterSize: 2,
};

function expectClose(tensor, wanted, tolerance = 2e-4) {
  const values = tensor.dataSync();
  expect(values).toHaveLength(wanted.length);
  expect(Math.max(...wanted.map((value, at) => Math.abs(value - values[at])))).toBeLessThan(tolerance);
}

const images = () =>
  tf.tensor(
    Float32Array.from({ length: 3 * 16 * 64 * 3 }, (_, at) => (at ** 2 % 1009) / 250 - 2),
    [3, 16, 64, 3],
  );

describeEngines("the models", () => {
  test("outputs, lengths, losses and gradients are those of PyTorch", () => {
    const wanted = oracle.model;
    const model = new ABINet({ ...TINY, lossWeights: { language: 0.5, vision: 2 } });
    const state = Object.entries(wanted.state).map(([path, { values, shape }]) => [path, tf.tensor(values, shape)]);
    model.loadStateDict(Object.fromEntries(state), { layout: "pytorch" });
    const targets = { target: tf.tensor(wanted.labels), targetLength: tf.tensor(wanted.targetLengths) };
    const { gradients } = computeGradients(model, () => {
      const results = model.forward(images());
      expect(results.map(({ name }) => name)).toEqual(["alignment", "alignment", "language", "language", "vision"]);
      for (const [at, { logits }] of results.entries()) expectClose(logits, wanted.logits[at]);
      expect(results.map(({ lengths }) => lengths.arraySync())).toEqual(wanted.lengths);
      expect(results[4].attention.shape).toEqual([3, 5, 4, 16]);
      expectClose(results[4].attention, wanted.attention);
      const { loss, parts, weight } = multiLosses(results, targets);
      expect(Object.keys(parts)).toEqual(Object.keys(wanted.losses));
      for (const name in parts) expectClose(parts[name], [wanted.losses[name]]);
      expectClose(weight, [10]);
      return loss;
    });
    expect(Object.keys(gradients).sort()).toEqual(Object.keys(wanted.gradientNorms).sort());
    for (const [path, norm] of Object.entries(wanted.gradientNorms)) {
      expect(Math.abs(Math.hypot(...gradients[path].dataSync()) - norm), path).toBeLessThan(1e-4 + 2e-3 * norm);
    }
    const evaluated = model.predict(images());
    expect(evaluated.map(({ name }) => name)).toEqual(["alignment", "language", "vision"]);
    expectClose(evaluated[0].logits, wanted.evaluated);
  });

  test("the language model's output at a position depends on every input within the length but its own", () => {
    setSeed(1);
    const changes = (model, position) =>
      tf.tidy(() => {
        const input = tf.softmax(tf.randomNormal([1, 5, 4]));
        const moved = input.add(tf.oneHot([position], 5).toFloat().reshape([1, 5, 1]).mul([1, -1, 2, 0]));
        const [one, other] = [input, moved].map((each) => model.predict([each, tf.tensor([4])]).logits);
        return one.sub(other).abs().max(-1).greater(0).arraySync()[0];
      });
    const model = new LanguageModel(TINY);
    for (let position = 0; position < 4; position++) {
      expect(changes(model, position)).toEqual([0, 1, 2, 3, 4].map((at) => Number(at !== position)));
    }
    expect(changes(model, 4)).toEqual([0, 0, 0, 0, 0]);
    expect(changes(new LanguageModel({ ...TINY, useSelfAttn: true }), 1)[1]).toBe(1);
  });
});

describe("on any engine", () => {
  beforeAll(() => useEngine("wasm"));
  const sure = (labels, classes) =>
    tf
      .oneHot(tf.tensor(labels, undefined, "int32"), classes)
      .toFloat()
      .mul(5);

  test("a length ends at the first null, or at the last position", () => {
    const logits = sure(
      [
        [0, 1, 1],
        [1, 0, 0],
        [1, 1, 0],
        [2, 1, 2],
      ],
      3,
    );
    expect(predictedLengths(logits).arraySync()).toEqual([1, 2, 3, 3]);
    const decoded = greedyDecode(logits, new CharsetMapper({ charset: { characters: "a😀" } }));
    expect(decoded.map(({ text }) => text)).toEqual(["", "a", "aa", "😀a😀"]);
    expect(decoded.map(({ length }) => length)).toEqual([1, 2, 3, 3]);
    const top = Math.exp(5) / (Math.exp(5) + 2);
    expect(decoded[1]).toMatchObject({
      scores: Array(3).fill(expect.closeTo(top, 6)),
      confidence: expect.closeTo(top ** 2, 6),
    });
    expect(() => greedyDecode(logits, new CharsetMapper())).toThrow(/positions, 37\]; got \[4, 3, 3\]/);
  });

  test("an empty reading is lengthened for the language model, and still reported as it is", () => {
    const model = new ABINet(TINY);
    model.vision.classifier.bias.assign(tf.tensor([50, 0, 0, 0]));
    const results = model.forward(images());
    expect(results[4].lengths.arraySync()).toEqual([1, 1, 1]);
    const alone = model.language.forward(tf.softmax(results[4].logits), tf.tensor([2, 2, 2]));
    expectClose(results[2].logits, [...alone.logits.dataSync()], 1e-6);
  });

  test("the variants, and what is refused", () => {
    const plain = new ABINet({ ...TINY, iterSize: 1, useAlignment: false, backbone: "resnet", imageSize: [20, 50] });
    const results = plain.predict(tf.zeros([1, 20, 50, 3]));
    expect(results.map(({ name }) => name)).toEqual(["language", "vision"]);
    expect(results[1].attention.shape).toEqual([1, 5, 5, 13]);
    expect(plain.namedWeights().filter(({ path }) => /encoder|alignment/.test(path))).toEqual([]);
    for (const detach of [true, false]) {
      const model = new ABINet({ ...TINY, iterSize: 1, detach });
      const { gradients } = computeGradients(model, () => model.forward(images())[1].logits.square().mean());
      expect((gradients["vision.classifier.weight"]?.abs().max().arraySync() ?? 0) > 0).toBe(!detach);
    }
    expect(() => plain.predict(images())).toThrow(/\[batch, 20, 50, 3\]; got \[3, 16, 64, 3\]/);
    expect(() => new VisionModel({ ...TINY, nhead: 3 })).toThrow(/model.nhead: expected a divisor/);
    expect(() => new VisionModel({ ...TINY, dModel: 16 })).toThrow(/model.stages: expected the last width/);
    expect(() => new ABINet({ ...TINY, useAlignment: false })).toThrow(/without alignment there is one round/);
    expect(() => new ABINet({ itersize: 2 })).toThrow(/Did you mean "?iterSize/);
  });

  test("the loss takes soft targets and probabilities, and leaves out a branch of weight 0", () => {
    const probabilities = tf.tensor([
      [
        [0.25, 0.75],
        [0.5, 0.5],
        [0, 1],
      ],
    ]);
    const targets = {
      target: tf.tensor([
        [
          [0.2, 0.8],
          [1, 0],
          [1, 0],
        ],
      ]),
      targetLength: tf.tensor([2]),
    };
    const wanted = -(0.2 * Math.log(0.25) + 0.8 * Math.log(0.75) + Math.log(0.5)) / 2;
    const single = multiLosses({ name: "vision", logits: probabilities, nll: true }, targets);
    expectClose(single.loss, [wanted], 1e-6);
    expect(single.parts).toEqual({});
    const logits = probabilities.add(1e-12).log();
    const { loss, parts } = multiLosses(
      [
        { name: "language", logits, lossWeight: 0 },
        { name: "vision", logits, lossWeight: 3 },
      ],
      targets,
    );
    expectClose(loss, [3 * wanted], 1e-5);
    expect(Object.keys(parts)).toEqual(["visionLoss"]);
    expect(() => multiLosses({ name: "vision", logits, lossWeight: 0 }, targets)).toThrow(/no branch has a weight/);
    expect(() => multiLosses({ name: "vision", logits: tf.zeros([1, 3, 5]) }, targets)).toThrow(
      /same charset and maxLength/,
    );
  });

  test("the attention guide prefers left to right, and ignores the end token", () => {
    const loss = (columns) =>
      attentionGuideLoss(sure([columns], 4).softmax().reshape([1, 3, 1, 4]), tf.tensor([3])).arraySync();
    expect(loss([0, 3, 0])).toBeLessThan(loss([3, 0, 0]) - 1);
    expect(loss([0, 3, 0])).toBe(loss([0, 3, 2]));
  });

  function score(metric, pairs, characters, { oneHot = false, name = "alignmentLogits" } = {}) {
    const mapper = new CharsetMapper({ charset: { characters }, maxLength: 7 });
    const [truths, predictions] = [0, 1].map((side) =>
      pairs.map((pair) => mapper.getLabels(pair[side], { caseSensitive: true })),
    );
    const target = oneHot ? sure(truths, mapper.numClasses).div(5) : tf.tensor(truths, undefined, "int32");
    metric.update({ target }, { [name]: sure(predictions, mapper.numClasses) });
    return metric.compute();
  }
  const near = (scores) =>
    Object.fromEntries(Object.entries(scores).map(([name, value]) => [name, expect.closeTo(value, 9)]));

  test("TextAccuracy gives the worked example, and 0 for nothing", () => {
    const { characters } = new CharsetMapper();
    const metric = new TextAccuracy();
    const pairs = [
      ["hello", "helo"],
      ["cat", "cat"],
      ["a", "abc"],
    ];
    const scores = score(metric, pairs, characters, { oneHot: true, name: "visionLogits" });
    expect(scores).toEqual(near({ ccr: 7 / 9, cwr: 1 / 3, ted: 3, ned: 2.2, "ted/w": 1 }));
    metric.reset();
    expect(metric.compute()).toEqual({ ccr: 0, cwr: 0, ted: 0, ned: 0, "ted/w": 0 });
    expect(score(metric, [["", ""]], characters)).toEqual({ ccr: 0, cwr: 1, ted: 0, ned: 0, "ted/w": 0 });
    // A prediction ends at its first null; a target only loses its nulls.
    expect(score(new TextAccuracy({ prefix: "vision" }), [["a░b", "ab░c"]], characters).visionCwr).toBe(1);
    const logits = tf.zeros([1, 2, 37]);
    expect(() => metric.update({ target: tf.zeros([1, 2]) }, { visionLogits: logits, languageLogits: logits })).toThrow(
      /no alignment result. Use vision or language/,
    );
    expect(() => new TextAccuracy({ modelEval: "best" })).toThrow(/modelEval/);
  });

  test.each(oracle.accuracy)(
    "TextAccuracy in two merged shares equals Python's (caseSensitive $caseSensitive)",
    (given) => {
      const { characters, caseSensitive, pairs, scores } = given;
      const [one, other] = [0, 1].map(() => new TextAccuracy({ charset: { characters }, caseSensitive }));
      score(one, pairs.slice(0, 33), characters);
      score(other, pairs.slice(33), characters);
      one.merge(structuredClone(other.stateDict()));
      expect(one.compute()).toEqual(near(scores));
    },
  );

  test.each([1, 2, 9])("TopKTextAccuracy equals PyTorch's, with ties, at k = %i", (k) => {
    const { logits, labels, lengths, scores } = oracle.topK;
    for (const target of [tf.tensor(labels), sure(labels, 4).div(5)]) {
      const metric = new TopKTextAccuracy({ k });
      metric.update({ target, targetLength: tf.tensor(lengths) }, { languageLogits: tf.tensor(logits) });
      expect(metric.compute()).toEqual(near({ ...scores[k], ted: 0, ned: 0, "ted/w": 0 }));
    }
  });

  test("an edit costs 1 whatever the character's size in UTF-16", () => {
    const word = fc.array(fc.nat(2), { maxLength: 40 });
    const spell = (labels, letters) => labels.map((label) => letters[label]).join("");
    const same = (one, other) =>
      editDistance(spell(one, "abc"), spell(other, "abc")) ===
      editDistance(...[one, other].map((each) => spell(each, ["a", "😀", "😁"])));
    fc.assert(fc.property(word, word, same), { seed: 1 });
  });
});
