import fc from "fast-check";
import { tf } from "treadle";
import { test } from "vitest";
import { describeEngines, describeOn } from "../../../test/support/engines.js";
import { checkGradients } from "./finite-differences.js";
import { cases } from "./gradient-cases.js";

describeOn("native", "first and second derivatives agree with finite differences", () => {
  test.each(cases)("%s", (_name, f, shapes) => checkGradients(f, shapes));
});

const upTo = (max, min = 1) => fc.integer({ min, max });
const pair = (one) => fc.tuple(one, one);
const padding = fc.oneof(
  fc.constantFrom(["same"], ["valid"], [1, "floor"], [1, "ceil"], [1, "round"]),
  pair(pair(upTo(1, 0))).map((sides) => [[[0, 0], ...sides, [0, 0]]]),
);

describeEngines("gradients for random geometry", (engine) => {
  const holds = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: engine === "wasm" ? 150 : 25 });

  test.each(["conv2d", "depthwiseConv2d"])("%s", (name) =>
    holds(
      pair(upTo(8, 7)),
      pair(upTo(3)),
      pair(upTo(3)),
      fc.boolean(),
      padding,
      (size, window, steps, dilate, [pad, rounding]) => {
        const [strides, dilations] = dilate ? [1, steps] : [steps, 1];
        const f = (x, w) => tf[name](x, w, strides, pad, "NHWC", dilations, rounding).mul(0.5);
        checkGradients(f, [
          [1, ...size, 2],
          [...window, 2, 2],
        ]);
      },
    ),
  );

  // A window that lies wholly in the padding has no value, so strides stay below the window's size.
  test.each(["maxPool", "avgPool"])("%s", (name) =>
    holds(pair(upTo(6, 4)), pair(upTo(4, 3)), pair(upTo(2)), padding, (size, window, strides, [pad, rounding]) =>
      checkGradients((x) => tf[name](x, window, strides, pad, rounding), [[1, ...size, 2]]),
    ),
  );

  test.each(["resizeBilinear", "resizeNearestNeighbor"])("%s", (name) =>
    holds(pair(upTo(6)), pair(upTo(9)), upTo(2, 0), (size, resized, mode) =>
      checkGradients((x) => tf.image[name](x, resized, mode === 1, mode === 2), [[2, ...size, 2]]),
    ),
  );

  test("stridedSlice", () =>
    holds(
      pair(upTo(1, 0)),
      pair(upTo(4, 3)),
      pair(fc.constantFrom(-3, -1, 1, 2)),
      upTo(3, 0),
      (low, high, steps, mask) => {
        // Walking backwards, the bounds change places and are counted from the end.
        const begin = steps.map((step, axis) => (step > 0 ? low[axis] : high[axis] - 5));
        const end = steps.map((step, axis) => (step > 0 ? high[axis] : low[axis] - 5));
        checkGradients((x) => tf.stridedSlice(x, begin, end, steps, mask, 3 - mask), [[5, 5]]);
      },
    ));

  test("broadcasting", () =>
    holds(fc.array(fc.tuple(upTo(3), upTo(2, 0)), { maxLength: 4 }), upTo(2, 0), (axes, dropped) => {
      const [a, b] = [1, 2].map((side) => axes.map(([size, narrow]) => (narrow === side ? 1 : size)));
      checkGradients((x, y) => x.mul(y).sub(y).div(x.add(3)).mean(), [a, b.slice(dropped)]);
    }));
});
