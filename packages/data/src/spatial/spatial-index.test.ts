import fc from "fast-check";
import { expect, test } from "vitest";
import { SpatialIndex } from "./spatial-index.js";

test("finds what a full search finds, with repeated points and any number of columns", () => {
  const cases = fc.integer({ min: 1, max: 9 }).chain((columns) => {
    const row = fc.array(fc.integer({ min: -4, max: 4 }), { minLength: columns, maxLength: columns });
    return fc.tuple(fc.array(row, { maxLength: 150, size: "max" }), row, fc.integer({ min: 1, max: 20 }));
  });
  fc.assert(
    fc.property(cases, ([points, query, k]) => {
      const distance = (point) => Math.sqrt(point.reduce((sum, value, at) => sum + (value - query[at]) ** 2, 0));
      const sorted = points.map(distance).sort((a, b) => a - b);
      const { indices, distances } = new SpatialIndex(points).nearest([query], { k });
      expect([...distances]).toEqual(Array.from({ length: k }, (_, at) => sorted[at] ?? Infinity));
      expect([...indices].map((index) => (index < 0 ? Infinity : distance(points[index])))).toEqual([...distances]);
    }),
    { seed: 1 },
  );
});

test("a search keeps to its own cloud and to maxDistance", () => {
  const index = new SpatialIndex({ data: Float32Array.of(0, 1, 5, 9), shape: [4, 1] }, { offsets: [2, 2, 4] });
  expect([...index.nearest([[5], [5], [0]], { offsets: [1, 2, 3] }).indices]).toEqual([1, -1, 2]);
  expect([...index.nearest([[4], [2]], { offsets: [2, 2, 2], maxDistance: 3 }).indices]).toEqual([-1, 1]);
  expect(() => index.nearest([[0]])).toThrow(/expected 3 clouds/);
});

test("bad points are named", () => {
  expect(
    () =>
      new SpatialIndex([
        [0, 1],
        [2, Number.NaN],
      ]),
  ).toThrow("points[1][1]: expected a finite number");
  expect(() => new SpatialIndex([[0, 1], [2]])).toThrow("points[1]");
  expect(() => new SpatialIndex([[0, 1]]).nearest([[0]])).toThrow("expected 2 columns");
});
