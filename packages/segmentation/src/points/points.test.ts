import fc from "fast-check";
import { compose, createRng } from "treadle/data";
import { expect, test } from "vitest";
import { gridFragments, gridSample } from "./grid-sample.js";
import { batchClouds } from "./point-batch.js";
import "./transforms.js";

const rows = (...values) => ({ data: Float32Array.from(values.flat()), shape: [values.length, 3] });
const cloudOf = (...points) => ({
  coord: rows(...points),
  segment: { data: Int32Array.from(points.keys()), shape: [points.length] },
});
const run = (cloud, ...transforms) => compose(transforms)(cloud, { rng: createRng(1), epoch: 0 });
const rounded = ({ data }) => Array.from(data, (value) => Math.round(value * 1e4) / 1e4 + 0);

test("grid sampling keeps one point a cell, its inverse leads back, and fragments cover all", () => {
  const value = fc.integer({ min: -12, max: 12 }).map((quarters) => quarters / 4);
  fc.assert(
    fc.property(
      fc.array(fc.tuple(value, value, value), { minLength: 1, maxLength: 60, size: "max" }),
      fc.constantFrom(2, 1e-7),
      (points, gridSize) => {
        const cell = (point) => points[point].map((each) => Math.floor(each / gridSize)).join();
        const cells = points.map((_, point) => cell(point));
        const { segment, inverse } = gridSample(cloudOf(...points), { gridSize }, createRng(1));
        expect(segment.data.length).toBe(new Set(cells).size);
        expect(Array.from(inverse.data, (voxel) => cell(segment.data[voxel]))).toEqual(cells);
        const fragments = [...gridFragments(cloudOf(...points), { gridSize })];
        expect(fragments).toHaveLength(
          Math.max(...cells.map((each) => cells.filter((other) => other === each).length)),
        );
        expect(new Set(fragments.flatMap(({ index }) => [...index.data])).size).toBe(points.length);
      },
    ),
    { seed: 1 },
  );
});

test("the grid's optional outputs", () => {
  const cloud = { coord: rows([-0.25, 2.5, 0], [1.5, 2.5, 0.75]), normal: rows([1, 0, 0], [0, 0, 1]) };
  const sampled = run(cloud, { type: "GridSample", gridSize: 1, minCoord: true, displacement: true });
  expect([rounded(sampled.gridCoord), sampled.minCoord]).toEqual([
    [0, 0, 0, 2, 0, 0],
    [-1, 2, 0],
  ]);
  expect(rounded(sampled.displacement)).toEqual([0.25, 0, -0.5, 0, 0, 0.25]);
  expect(rounded(run(cloud, { type: "GridSample", gridSize: 1, displacement: "normal" }).displacement)).toEqual([
    0.25, 0.25,
  ]);
});

test("transforms move points, normals and the original points together", () => {
  const cloud = {
    coord: rows([2, 0, 1], [2, 0, 5]),
    normal: rows([1, 0, 0], [0, 1, 0]),
    color: rows([0, 255, 0], [0, 0, 0]),
  };
  const ready = run(
    cloud,
    { type: "NormalizeCoord" },
    { type: "CenterShift" },
    { type: "NormalizeColor" },
    { type: "Collect" },
  );
  expect(rounded(ready.feat)).toEqual([0, 0, 0, 1, 0, 0, -1, 1, -1, 0, 0, 2, 0, 1, 0, -1, -1, -1]);
  const turned = run(
    cloud,
    { type: "KeepOrigin" },
    { type: "RandomRotate", angle: [0.5, 0.5], center: [0, 0, 0], p: 1 },
    { type: "RandomFlip", p: 1 },
    { type: "RandomScale", scale: [2, 2] },
  );
  expect([rounded(turned.coord), rounded(turned.normal)]).toEqual([
    [0, -4, 2, 0, -4, 10],
    [0, -1, 0, 1, 0, 0],
  ]);
  expect(turned.originCoord).toEqual(turned.coord);
  expect(
    rounded(run(cloud, { type: "RandomJitter", sigma: 1e6, clip: 0.5 }).coord).map((value) => Math.abs(value % 1)),
  ).toEqual(new Array(6).fill(0.5));
  expect(run(cloud, { type: "RandomDropout", ratio: 0.5, p: 1 }).color.shape).toEqual([1, 3]);
  expect(run(cloud, { type: "SphereCrop", pointMax: 1 }).normal.shape).toEqual([1, 3]);
  expect(() => run({ coord: cloud.coord }, { type: "Collect" })).toThrow('has no "normal"');
});

test("a batch counts offsets, mixes in pairs, pads with ignored points, and keeps neighbours apart", () => {
  const line = (count) => cloudOf(...Array.from({ length: count }, (_, at) => [at, 0, 0]));
  const clouds = [line(2), line(30), line(3)];
  expect([...batchClouds(clouds, { mixProb: 1 }, createRng(1)).offset.data]).toEqual([32, 35]);
  const { offset, segment, neighbors } = batchClouds(clouds, { pad: true, neighbors: 3, levels: 2 });
  expect([[...offset.data], [...segment.data.slice(32)]]).toEqual([
    [2, 32, 35],
    [0, 1, 2, -1],
  ]);
  expect([...neighbors.near0.data.slice(0, 9)]).toEqual([0, 1, 1, 1, 0, 0, 2, 3, 4]);
  expect([...neighbors.up1.data.slice(31, 35)].map((row) => neighbors.pick1.data[row])).toEqual([30, 32, 32, 32]);
  expect(() => batchClouds([line(2), { coord: rows([0, 0, 0]), name: "bare" }])).toThrow('bare has no "segment"');
});
