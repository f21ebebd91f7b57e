import { setSeed, stopGradient, tf } from "treadle";
import { describe, expect, test } from "vitest";
import { describeEngines } from "../../../test/support/engines.js";
import { checkGradients } from "./finite-differences.js";
import { cases } from "./gradient-cases.js";
import { checkAgainstPytorch, expectClose, pytorchCases } from "./pytorch-cases.js";

describeEngines("gradients", (engine) => {
  test.each(pytorchCases)("%s agrees with PyTorch", checkAgainstPytorch);

  // The native engine compiles each case, so here it gets a sample. gradients.slow.test.ts gives it all.
  const chosen = cases.filter((_, i) => engine === "wasm" || i % 30 === 0);
  test.each(chosen)("%s agrees with finite differences, to second order", (_name, f, shapes) =>
    checkGradients(f, shapes),
  );

  test("einsum takes PyTorch's equations, and names what is wrong with one", () => {
    const [a, b] = [tf.range(0, 4).reshape([2, 2]), tf.range(0, 12).reshape([3, 2, 2])];
    expectClose(tf.einsum("ii", a), 3);
    expectClose(tf.einsum("ba", a), [0, 2, 1, 3]);
    expectClose(tf.einsum("...ii->...i", b), [0, 3, 4, 7, 8, 11]);
    expectClose(tf.einsum("...ij,jk,...kl->...il", b, a, a.expandDims()), [...b.matMul(a).matMul(a).dataSync()]);
    expect(tf.einsum("i,i", ...[4097, 4097].map((n) => tf.tensor([n], [1], "int32"))).arraySync()).toBe(4097 ** 2);
    expect(() => tf.einsum("ij,jk", a, b)).toThrow('einsum("ij,jk"): "jk" does not fit a tensor of shape [3,2,2].');
    expect(() => tf.einsum("ij,jkl", a, b)).toThrow("Expected dimension 2 at axis 0");
  });

  test("logSumExp keeps an infinite maximum", () => {
    const x = tf.tensor([-Infinity, -Infinity, Infinity, 1, 0, -Infinity], [3, 2]);
    expect(x.logSumExp(1).arraySync()).toEqual([-Infinity, Infinity, 0]);
  });

  describe("the tape", () => {
    test("refuses a second order through a custom gradient that computes on the host", () => {
      const slope = (x) => tf.tensor(x.dataSync().map((value) => 2 * value));
      const squares = [true, false].map((early) =>
        tf.customGrad((x, save) => {
          save([x]);
          const known = early && tf.keep(slope(x));
          return { value: x.square(), gradFunc: (dy, [saved]) => dy.mul(known || slope(saved)) };
        }),
      );
      for (const square of squares) {
        expectClose(tf.grad(square)([3]), [6]);
        expect(() => tf.grad(tf.grad((x) => square(x).add(x.exp())))([3])).toThrow(/reads its tensors to the host/);
      }
    });

    test("computes no gradient that nobody asked for", async () => {
      const model = tf.sequential({ layers: [tf.layers.conv2d({ inputShape: [4, 4, 1], filters: 2, kernelSize: 2 })] });
      const weights = model.trainableWeights.map((weight) => weight.read());
      const { kernelNames } = await tf.profile(() =>
        tf.variableGrads(() => model.apply(tf.ones([1, 4, 4, 1])).sum(), weights),
      );
      expect(kernelNames).toContain("Conv2DBackpropFilter");
      expect(kernelNames).not.toContain("Conv2DBackpropInput");
    });

    test("gives a third derivative", () => {
      expectClose(tf.grad(tf.grad(tf.grad((x) => x.mul(x.exp()))))(1), 4 * Math.E);
    });

    test("offers chained ops with tfjs's order of arguments, and refuses them on a disposed tensor", () => {
      const x = tf.tensor([1, 2]);
      expectClose(tf.grad((t) => t.where([true, false], t.square()))(x), [1, 4]);
      x.dispose();
      expect(() => x.add(1)).toThrow("Tensor is disposed");
    });

    test("stops at stopGradient, in the second order too", () => {
      expectClose(tf.grad(tf.grad((x) => x.square().mul(stopGradient(x))))(3), 6);
    });

    test("follows a gradient that the user registers in place of ours", () => {
      const stock = tf.getGradient("Log");
      tf.registerGradient({ kernelName: "Log", gradFunc: (dy) => ({ x: () => dy.mul(7) }) });
      expectClose(tf.grad(tf.log)(1), 7);
      tf.registerGradient(stock);
    });

    test("uses the value that a variable had when it was read", () => {
      const v = tf.variable(tf.scalar(3));
      const { grads } = tf.variableGrads(() => {
        const y = v.mul(v);
        v.assign(tf.scalar(100));
        return y;
      }, [v]);
      expectClose(grads[v.name], 6);
    });

    test("gives each input a gradient of its own, even where they are equal", () => {
      const [a, b] = tf.grads((x, y) => x.add(y))([tf.scalar(1), tf.scalar(2)]);
      a.dispose();
      expectClose(b, 1);
    });

    test("gives zeros through a comparison or a cast to integers, and refuses an unrelated result", () => {
      expectClose(tf.grad((x) => x.greater(0).toFloat())([1, 2]), [0, 0]);
      expectClose(tf.grad((x) => x.toInt().toFloat())([1, 2]), [0, 0]);
      expect(() => tf.grad(() => tf.scalar(1))(1)).toThrow(/Cannot compute gradient of y=f\(x\)/);
    });

    test("keeps an infinity out of the branch that was not taken, and divNoNan finite", () => {
      expectClose(tf.grad((x) => tf.where([true, false], x, 0))([1, 2], [1, Infinity]), [1, 0]);
      expectClose(
        tf.stack(
          tf.grads(tf.divNoNan)([
            [1, 1],
            [0, 2],
          ]),
        ),
        [0, 0.5, 0, -0.25],
      );
    });

    test("throws, and leaks nothing, where a gradient is missing or the function fails", () => {
      const x = tf.tensor([1, 2, 2]);
      const before = tf.memory();
      expect(() => tf.grad((t) => tf.unique(t.exp()).values.square())(x)).toThrow(/not found for Unique/);
      expect(() => tf.grad((t) => t.exp().reshape([5]))(x)).toThrow(/[Ss]ize|shape/);
      expect(tf.memory()).toMatchObject({ numTensors: before.numTensors, numBytes: before.numBytes });
    });

    test("lets a custom gradient return its input, or recompute its forward pass", () => {
      const reversed = tf.customGrad((x) => ({ value: x, gradFunc: (dy) => dy.neg() }));
      expectClose(tf.grad((x) => reversed(x).mul(3).add(x))(1), -2);
      const block = (x) => x.sin().square();
      const recomputed = tf.customGrad((x, save) => {
        save([x]);
        return { value: block(x), gradFunc: (dy, [saved]) => tf.grad(block)(saved, dy) };
      });
      expectClose(tf.grad((x) => recomputed(x.mul(2)))(0.3), 2 * Math.sin(1.2));
      expectClose(tf.grad(tf.grad((x) => recomputed(x.mul(2))))(0.3), 8 * Math.cos(1.2));
    });

    test("keeps what tidy returns in a container, what is kept, and nothing else", () => {
      const before = tf.memory().numTensors;
      let kept: tf.Tensor;
      const { list } = tf.tidy(() => {
        kept = tf.keep(tf.scalar(1));
        return { list: [tf.scalar(2).add(1), 4] };
      });
      expect(tf.memory().numTensors).toBe(before + 2);
      expectClose(kept.add(list[0]), 4);
    });

    test("is right when the list that a split gave is changed afterwards", () => {
      const gradient = tf.grad((x) => {
        const parts = tf.split(x, [1, 2]).reverse();
        const last = parts.pop();
        return parts[0].square().sum().add(last.sum());
      });
      expectClose(gradient(tf.tensor([1, 2, 3])), [1, 4, 6]);
    });

    test("serves model.fit, also for a recurrent model with masks and dropout", async () => {
      setSeed(0);
      const model = tf.sequential({
        layers: [
          tf.layers.embedding({ inputDim: 3, outputDim: 4, inputLength: 2, maskZero: true }),
          tf.layers.gru({ units: 4, dropout: 0.05, recurrentDropout: 0.05 }),
          tf.layers.dense({ units: 1, activation: "sigmoid" }),
        ],
      });
      model.compile({ optimizer: tf.train.adam(0.1), loss: "binaryCrossentropy" });
      const data = [
        tf.tensor([
          [1, 1],
          [2, 2],
        ]),
        tf.tensor([0, 1]),
      ];
      await model.fit(...data, { epochs: 1, verbose: 0 });
      const before = tf.memory().numTensors;
      const { history } = await model.fit(...data, { epochs: 30, verbose: 0 });
      expect(Math.min(...history.loss)).toBeLessThan(0.1);
      expect(tf.memory().numTensors).toBe(before);
    });
  });
});
