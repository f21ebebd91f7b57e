import { tf } from "treadle";
import { expect } from "vitest";

/** A small seeded generator, so that a failure repeats. */
function generator(seed) {
  let state = seed + 1;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

const sizeOf = (shape) => tf.util.sizeFromShape(shape);
const noise = (size, next) => Float32Array.from({ length: size }, () => next() * 2 - 1);
const dot = (a, b) => a.reduce((total, value, i) => total + value * b[i], 0);

/** Distinct values in (-1, 1), none near 0, in random order: a small step crosses no tie and no kink. */
function spaced(size, next, shift) {
  const half = Math.ceil(size / 2);
  return Float32Array.from(
    Array.from({ length: size }, (_, i) => [next(), (i - half + 0.3 + shift) / (half + 1)])
      .sort((a, b) => a[0] - b[0])
      .map(([, value]) => value),
  );
}

/** Compares the gradient of `sum(f(...xs) * noise)` with central differences along random directions. */
function compare(f, shapes, values, next, step) {
  const tensors = (all) => all.map((data, i) => tf.tensor(data, shapes[i]));
  const evaluate = (all) => tf.tidy(() => Array.from(f(...tensors(all)).dataSync()));
  const weights = noise(evaluate(values).length, next);
  const gradients = tf.tidy(() => {
    // As intermediates the inputs are disposed before the backward pass, so a rule that fails to save one fails.
    const loss = (...xs) => tf.dot(f(...xs.map((x) => x.mul(1))).flatten(), weights);
    return tf
      .grads(loss)(tensors(values))
      .map((gradient) => Array.from(gradient.dataSync()));
  });
  for (const [i, gradient] of gradients.entries()) {
    for (let trial = 0; trial < 2; trial++) {
      const direction = noise(gradient.length, next);
      const at = (sign) =>
        dot(
          evaluate(
            values.with(
              i,
              values[i].map((x, k) => x + sign * step * direction[k]),
            ),
          ),
          weights,
        );
      const expected = (at(1) - at(-1)) / (2 * step);
      const scale = Math.sqrt(dot(gradient, gradient)) + Math.abs(expected);
      expect(Math.abs(dot(gradient, direction) - expected), `input ${i}`).toBeLessThan(4e-3 * scale + 2e-3);
    }
  }
}

/** Checks the first and second derivatives of `f` for inputs of `shapes`, and that no tensor is left behind. */
export function checkGradients(f, shapes, { seed = 0, order = 2 } = {}) {
  const next = generator(seed);
  const values = shapes.map((shape, i) => spaced(sizeOf(shape), next, 0.23 * i));
  const step = Math.min(4e-3, 0.4 / Math.max(...shapes.map(sizeOf)));
  const before = tf.memory().numTensors;
  compare(f, shapes, values, next, step);
  if (order === 2) {
    // The sine makes the gradient that enters `f` depend on the inputs, so that its own backward pass is exercised.
    const first = (...xs) =>
      tf.concat(
        tf
          .grads((...inner) =>
            f(...inner)
              .sin()
              .sum(),
          )(xs)
          .map((dx) => dx.flatten()),
      );
    compare(first, shapes, values, next, step);
  }
  expect(tf.memory().numTensors).toBe(before);
}
