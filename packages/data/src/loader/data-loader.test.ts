import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { scratchDir } from "../../../../test/support/scratch.js";
import { createRng, DataLoader, defaultCollate, randomNormal, repeat, subset, withTransforms } from "../index.js";
import { permutation } from "./permutation.js";
import { pack } from "./worker-protocol.js";

const seeded = { seed: 5, numRuns: 60 };
const range = (length) => [...Array(length).keys()];
const noisy = (length) => ({ length, get: (id, { rng }) => ({ id, draw: rng() }) });
const fixture = (name) => new URL(`../../../../test/fixtures/loader/${name}`, import.meta.url);
const column = (batches, field) => batches.flatMap(({ batch }) => [...(batch?.[field].data ?? [])]);

async function take(loader, epoch, start = 0, count = Number.POSITIVE_INFINITY) {
  const batches = [];
  for await (const batch of loader.batches(epoch, start)) if (batches.push(batch) === count) break;
  return batches;
}

async function load(options, epoch = 0, start = 0) {
  const loader = await DataLoader.create({ batchSize: 4, name: "data.train", ...options });
  try {
    return await take(loader, epoch, start);
  } finally {
    await loader.close();
  }
}

describe("order and random numbers", () => {
  test("a permutation holds each index once, on both sides of the table's limit", () => {
    const once = (size, seed) => {
      const seen = new Uint8Array(size);
      const indexAt = permutation(size, seed);
      for (let position = 0; position < size; position++) seen[indexAt(position)]++;
      return seen.every((count) => count === 1);
    };
    fc.assert(fc.property(fc.integer({ min: 1, max: 12_000 }), fc.integer(), once), seeded);
  });

  test("neighbouring positions get unrelated indices", () => {
    const size = 60_000;
    const indexAt = permutation(size, 0, 0);
    const cells = new Float64Array(400);
    const bin = (position) => Math.floor((indexAt(position) / size) * 20);
    for (let position = 0; position < size; position += 2) cells[bin(position) * 20 + bin(position + 1)]++;
    const chiSquare = cells.reduce((sum, count) => sum + (count - 75) ** 2 / 75, 0);
    // Four standard deviations about the mean for 361 degrees of freedom.
    expect(Math.abs(chiSquare - 361)).toBeLessThan(108);
  });

  test("the first draws of neighbouring keys are independent", () => {
    const draws = range(20_000).map((index) => randomNormal(createRng(0, 0, index)));
    const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
    expect(Math.abs(mean(draws))).toBeLessThan(0.03);
    expect(Math.abs(mean(draws.map((value) => value ** 2)) - 1)).toBeLessThan(0.04);
    expect(Math.abs(mean(draws.slice(1).map((value, at) => value * draws[at])))).toBeLessThan(0.03);
  });

  test("the ranks' shares make up the batch of one process, from any start", async () => {
    const sizes = fc.record({
      size: fc.integer({ min: 1, max: 40 }),
      batchSize: fc.integer({ min: 1, max: 9 }),
      worldSize: fc.integer({ min: 1, max: 4 }),
      start: fc.nat(5),
    });
    const property = fc.asyncProperty(sizes, async ({ size, batchSize, worldSize, start }) => {
      const options = { dataset: noisy(size), batchSize };
      const whole = await load(options, 2);
      expect(column(whole, "id").sort((a, b) => a - b)).toEqual(range(size));
      const ranks = await Promise.all(range(worldSize).map((rank) => load({ ...options, rank, worldSize }, 2, start)));
      for (const batches of ranks) expect(batches).toHaveLength(Math.max(0, whole.length - start));
      for (const [at, batch] of whole.slice(start).entries()) {
        const shares = ranks.map((batches) => batches[at]);
        for (const field of ["id", "draw"]) expect(column(shares, field)).toEqual(column([batch], field));
        for (const share of shares) expect(share.globalSize).toBe(batch.size);
      }
    });
    await fc.assert(property, seeded);
  });

  test("draws differ by sample, epoch and seed, and not by batch size or order", async () => {
    const draws = async (options, epoch) => column(await load({ dataset: noisy(9), ...options }, epoch), "draw").sort();
    const first = await draws({}, 0);
    expect(new Set([...first, ...(await draws({}, 1)), ...(await draws({ seed: 1 }, 0))]).size).toBe(27);
    expect(await draws({ batchSize: 2, shuffle: false }, 0)).toEqual(first);
  });

  test("a start deep in a huge dataset reads that batch alone", async () => {
    const read = [];
    const loader = await DataLoader.create({
      dataset: { length: 1e12, get: (id) => ({ n: read.push(id) }) },
      batchSize: 4,
    });
    await take(loader, 7, 2e11, 1);
    expect(new Set(read).size).toBe(4);
    expect(read.every((id) => Number.isInteger(id) && id >= 0 && id < 1e12)).toBe(true);
  });

  test("async samples overlap and are read ahead, in order and up to a bound", async () => {
    let [open, most] = [0, 0];
    const get = async (id) => {
      most = Math.max(most, ++open);
      await new Promise((done) => setTimeout(done, id % 3));
      open--;
      return { id };
    };
    const batches = await load({ dataset: { length: 1000, get }, batchSize: 200, shuffle: false });
    expect(column(batches, "id")).toEqual(range(1000));
    expect(most).toBe(3 * 128);
  });

  test("a custom collate makes the pieces, and an empty share gets a stand-in", async () => {
    const options = {
      dataset: noisy(6),
      batchSize: 5,
      shuffle: false,
      collate: (all) => ({ ids: all.map(({ id }) => id) }),
    };
    const [{ pieces }] = await load({ ...options, microBatchSize: 2 });
    expect(pieces.map(({ batch }) => batch.ids)).toEqual([[0, 1], [2, 3], [4]]);
    const [, last] = await load({ ...options, rank: 1, worldSize: 2, standIn: true });
    expect(last).toEqual({ batch: undefined, size: 0, globalSize: 1, standIn: { ids: [5] } });
  });
});

describe("errors", () => {
  const failing = (id) => {
    if (id === 6) throw new Error("bad file");
    return { id };
  };
  test.each([
    [{ dataset: [] }, /^data.train: .*no samples/],
    [{ dataset: noisy(3), dropLast: true }, /^data.train: it has 3 samples, and dropLast/],
    [{ dataset: { length: 9, get: failing } }, /^data.train: sample 6 failed: bad file/],
    [{ dataset: { length: 9, get: async (id) => failing(id) } }, /sample 6 failed: bad file/],
    [{ dataset: [{ x: 1 }, 5] }, /sample 1 failed: expected a record/],
    [{ dataset: { get() {} } }, /expected `length`/],
    [{ dataset: { type: "CSV" } }, /data.train.type: .*Did you mean "Csv"/],
    [{ dataset: { module: "absent.mjs" } }, /there is no file/],
    [{ dataset: { module: fixture("datasets.mjs"), export: "noisi" } }, /Did you mean "noisy"/],
    [{ dataset: withTransforms(noisy(2), [() => {}]) }, /transforms\[0\] must return the sample/],
    [{ dataset: noisy(2), collate: async () => ({}) }, /collate failed on samples .*at once/],
    [{ dataset: noisy(2), workers: 1 }, /load by name.*module: .*workers to 0/],
    [
      { dataset: { type: "Repeat", times: 2, dataset: noisy(2) }, workers: 1 },
      /dataset.get: a function cannot be sent/,
    ],
    [{ dataset: noisy(2), workers: 257 }, /workers: .*256/],
    [{ dataset: noisy(2), prefetch: 1025 }, /prefetch: .*1024/],
    [{ dataset: () => [] }, /the stream gave no samples/],
  ])("%# names the cause", async (options, message) => {
    await expect(load(options)).rejects.toThrow(message);
  });

  test.each([
    [{ x: new Float32Array(3) }, /"x" is a Float32Array of 3 in sample 5, but a Float32Array of 2 in sample 4/],
    [{ x: new Int32Array(2) }, /"x" is an Int32Array of 2 in sample 5/],
    [{}, /"x" is missing in sample 5/],
    [{ x: new Float32Array(2), y: 1 }, /"y" is a number in sample 5, but missing in sample 4/],
  ])("collation %# names the field and the sample", async (odd, message) => {
    const dataset = range(8).map((id) => (id === 5 ? odd : { x: new Float32Array(2) }));
    await expect(load({ dataset, shuffle: false })).rejects.toThrow(message);
  });
});

test("default collation", () => {
  const sample = (n) => ({
    n,
    v: Int32Array.of(n, n),
    m: { data: Uint8Array.of(n, 0), shape: [2, 1] },
    s: `${n}`,
    l: [n],
  });
  expect(defaultCollate([sample(1), sample(2)])).toEqual({
    n: { data: Float32Array.of(1, 2), shape: [2] },
    v: { data: Int32Array.of(1, 1, 2, 2), shape: [2, 2] },
    m: { data: Uint8Array.of(1, 0, 2, 0), shape: [2, 2, 1] },
    s: ["1", "2"],
    l: [[1], [2]],
  });
  expect(() => defaultCollate([{ m: { data: [1], shape: [1e6, 1e6] } }])).toThrow(/"m" .* has 1 values/);
});

describe("streams", () => {
  test("only the rank's share of the batches from the start on is prepared", async () => {
    const prepared = [];
    const dataset = { stream: () => range(11), prepare: (id) => ({ id, n: prepared.push(id) }) };
    const batches = await load({ dataset, rank: 1, worldSize: 2 }, 0, 1);
    expect([column(batches, "id"), prepared]).toEqual([
      [6, 7, 10],
      [6, 7, 10],
    ]);
  });

  test("a seekable one is opened at the start, and an endless one is closed on leaving", async () => {
    let closed = false;
    async function* stream({ start }) {
      try {
        for (let id = start; ; id++) yield { id };
      } finally {
        closed = true;
      }
    }
    const loader = await DataLoader.create({ dataset: { stream, seekable: true }, batchSize: 2 });
    expect(loader.length).toBeUndefined();
    expect(column(await take(loader, 0, 1e6, 1), "id")).toEqual([2e6, 2e6 + 1]);
    await expect.poll(() => closed).toBe(true);
  });

  test("repeat and subset work on them too", async () => {
    const dataset = repeat(
      subset(() => range(9).map((id) => ({ id })), { start: 2, end: 5 }),
      2,
    );
    expect(column(await load({ dataset }), "id")).toEqual([2, 3, 4, 2, 3, 4]);
  });
});

describe("workers", () => {
  const named = (name, options) => ({ module: fixture("datasets.mjs"), export: name, options });

  test.each([
    ["a module", { dataset: { ...named("noisy", { length: 11 }), transforms: [{ type: "RandomHorizontalFlip" }] } }],
    ["a stream", { dataset: named("counting", { length: 11 }), rank: 1, worldSize: 2 }],
    [
      "a collate function",
      { dataset: named("noisy", { length: 11 }), collate: (all, { rng }) => ({ all, draw: rng() }) },
    ],
  ])("0 and 2 give the same batches from %s, whatever is asked next", async (_, options) => {
    const passes = async (workers) => {
      const loader = await DataLoader.create({ ...options, batchSize: 3, workers });
      const all = [];
      for (const pass of [[0, 2], [1], [2], [2], [2], [3, 0, 1], [3, 1], [0]]) all.push(await take(loader, ...pass));
      await loader.close();
      return all;
    };
    expect(await passes(2)).toEqual(await passes(0));
  });

  test.each([
    ["throw", /sample 5 failed: bad file/],
    ["exit", /loader worker 0 ended unasked, with exit code 3/],
    ["crash", /loader worker 0 crashed: from a timer/],
    ["function", /cannot leave its worker/],
  ])("a worker's %s is a clear error", async (how, message) => {
    await expect(load({ dataset: named("failing", { how }), workers: 1, shuffle: false })).rejects.toThrow(message);
  });

  test("stacked buffers are handed over, and arrays that the dataset keeps are not", () => {
    const kept = new Float32Array(1000);
    const batch = { ...defaultCollate([{ x: kept }]), view: kept.subarray(0, 2) };
    const transfer = new Set();
    const packed = pack(batch, transfer);
    expect([transfer.has(batch.x.data.buffer), transfer.has(kept.buffer)]).toEqual([true, false]);
    expect(packed.view.buffer.byteLength).toBe(8);
  });

  test("they find users' registry entries, refuse the script's own, and let the process end unclosed", () => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [fixture("registered.mjs").pathname], {
      encoding: "utf8",
      timeout: 100_000,
    });
    expect([status, stderr]).toEqual([0, ""]);
    expect(stdout).toMatch(/^0,2,4\n.*the dataset "Local" comes from the running script/);
  });
});

test("a TypeScript module may export a class", async () => {
  const module = join(scratchDir(), "data.ts");
  writeFileSync(module, "export default class { length: number = 2; get(id: number) { return { id }; } }");
  expect(column(await load({ dataset: { module }, shuffle: false }), "id")).toEqual([0, 1]);
});
