import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { QuantileTransform } from "../parts/quantile-transform.js";
import { hdbscan } from "./hdbscan.js";

const oracle = JSON.parse(readFileSync("test/oracles/segmentation.json", "utf8"));

function adjustedRand(a, b) {
  const pairs = (labels) => {
    const counts = new Map();
    for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
    return [...counts.values()].reduce((sum, count) => sum + (count * (count - 1)) / 2, 0);
  };
  const expected = (pairs(a) * pairs(b)) / pairs(a.map(() => 0));
  const [both, most] = [pairs(a.map((label, at) => `${label} ${b[at]}`)), (pairs(a) + pairs(b)) / 2];
  return both === most ? 1 : (both - expected) / (most - expected);
}

test.each(oracle.clusterings)("agrees with scikit-learn on $name", ({ points, cases }) => {
  for (const { options, labels, stable } of cases) {
    const ours = hdbscan(points, options);
    expect.soft(adjustedRand(ours, stable), JSON.stringify(options)).toBe(1);
    // On so few points, one that NumPy's unstable sort sends the other way costs over 0.01.
    expect.soft(adjustedRand(ours, labels), JSON.stringify(options)).toBeGreaterThan(0.98);
    expect.soft(Math.max(...ours)).toBe(Math.max(...labels));
    expect(
      hdbscan({ data: Float64Array.from(points.flat()), shape: [points.length, points[0].length] }, options),
    ).toEqual(ours);
  }
});

test("all but two of those cases agree with the unchanged scikit-learn to 0.99", () => {
  const missed = oracle.clusterings.flatMap(({ points, cases }) =>
    cases.filter(({ options, labels }) => adjustedRand(hdbscan(points, options), labels) < 0.99),
  );
  expect(missed.length).toBeLessThanOrEqual(2);
});

test("clusters that float32 cannot tell apart are still found", () => {
  const { points, cases } = oracle.clusterings.find(({ name }) => name === "16 columns");
  const far = [points[0].map(() => -1e9), ...points];
  expect(adjustedRand(hdbscan(far, cases[0].options).slice(1), cases[0].stable)).toBe(1);
});

test("too few points, equal points and bad input", () => {
  expect(hdbscan([])).toEqual([]);
  expect(hdbscan([[0], [1], [2]], { minClusterSize: 2, minSamples: 3 })).toEqual([-1, -1, -1]);
  const equal = Array.from({ length: 20 }, () => [1, 1]);
  expect(new Set(hdbscan(equal))).toEqual(new Set([-1]));
  expect(new Set(hdbscan(equal, { allowSingleCluster: true }))).toEqual(new Set([0]));
  expect(() => hdbscan([[0, Number.NaN]])).toThrow("points[0][1]");
  expect(() => hdbscan([[0, 1], [0]])).toThrow("row 1");
  expect(() => hdbscan([[0]], { min_samples: 3 })).toThrow('Did you mean "minSamples"');
});

test("labels run from 0 without gaps, and no cluster is too small", () => {
  const points = fc.array(fc.tuple(fc.integer({ min: 0, max: 30 }), fc.integer({ min: 0, max: 5 })), {
    maxLength: 80,
    size: "max",
  });
  fc.assert(
    fc.property(
      points,
      fc.integer({ min: 2, max: 8 }),
      fc.integer({ min: 0, max: 4 }),
      (rows, minClusterSize, epsilon) => {
        const labels = hdbscan(rows, { minClusterSize, minSamples: 2, clusterSelectionEpsilon: epsilon });
        expect(labels).toHaveLength(rows.length);
        for (let label = 0; label <= Math.max(...labels); label++) {
          expect(labels.filter((each) => each === label).length).toBeGreaterThanOrEqual(minClusterSize);
        }
      },
    ),
    { seed: 1 },
  );
});

test("the quantile transform agrees with scikit-learn", () => {
  for (const [at, { values, output, queries, expected }] of oracle.quantiles.entries()) {
    const transform = QuantileTransform.fit(values ?? oracle.quantiles[at - 1].values, { output });
    const errors = queries.map((query, place) => Math.abs(transform.apply(query) - expected[place]));
    expect.soft(Math.max(...errors), `case ${at}`).toBeLessThan(1e-6);
  }
  expect(() => QuantileTransform.fit([])).toThrow("at least one value");
});
