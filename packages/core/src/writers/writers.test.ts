import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "csv-parse/sync";
import { WRITERS } from "treadle/core";
import { describe, expect, test, vi } from "vitest";
import { needs, python } from "../../../../test/support/needs.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { loadEventCodec } from "./tensorboard/event-codec.js";

const logger = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
const losses = (from, to, loss) => range(from, to).map((step) => ({ step, scalars: { loss } }));

async function run(config, runDir, step, records) {
  const writer = WRITERS.build(typeof config === "string" ? { type: config } : config);
  await writer.open({ runDir, step, logger });
  for (const record of records) await writer.write({ epoch: 0, scalars: {}, ...record });
  await writer.close?.();
}

const codec = await loadEventCodec();
const readers = {
  JsonLines: (bytes) =>
    `${bytes}`
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
  Csv: (bytes) => parse(bytes, { columns: true, cast: true }),
  TensorBoard(bytes) {
    const rows = [];
    for (let at = 0; at < bytes.length; ) {
      const end = at + 16 + codec.length(bytes.subarray(at));
      const { step, summary } = codec.decode(bytes.subarray(at + 12, end));
      for (const { tag, simpleValue } of summary?.value ?? []) rows.push({ step, [tag]: simpleValue });
      at = end;
    }
    return rows;
  },
};
const filesIn = (folder) =>
  readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));

describe.each(Object.keys(readers))("%s", (type) => {
  const read = (folder) => filesIn(folder).flatMap((file) => readers[type](readFileSync(file)));
  const pairs = (folder) => read(folder).map(({ step, loss }) => [step, loss]);
  const expected = range(1, 12).map((step) => [step, step <= 10 ? 0.5 : 2]);

  test("shows each step once after a kill at any byte and a resume", async () => {
    const [first, copies] = [scratchDir(), scratchDir()];
    await run(type, first, 0, losses(1, 10, 0.5));
    const saved = statSync(filesIn(first)[0]).size;
    await run(type, first, 0, losses(1, 12, 0.5));
    for (let length = saved; length <= statSync(filesIn(first)[0]).size; length++) {
      const folder = join(copies, `${length}`);
      cpSync(first, folder, { recursive: true });
      truncateSync(filesIn(folder)[0], length);
      await run(type, folder, 10, losses(11, 12, 2));
      expect(pairs(folder)).toEqual(expected);
    }
  });

  test.each([1, 2, 300, 599, 600])("cuts a long log back to step %i", async (step) => {
    const folder = scratchDir();
    await run(type, folder, 0, losses(1, 600, 0.5));
    await run(type, folder, step, losses(step, step + 1, 0.5));
    expect(pairs(folder)).toEqual(range(1, step + 1).map((each) => [each, 0.5]));
  });

  test("resumes twice from one step, repeats nothing of it, and starts afresh at 0", async () => {
    const folder = scratchDir();
    await run(type, folder, 0, losses(1, 15, 0.5));
    await run(type, folder, 10, losses(11, 14, 1));
    await run(type, folder, 10, [...losses(10, 10, 0.5), ...losses(11, 12, 2)]);
    expect(pairs(folder)).toEqual(expected);
    await run(type, folder, 0, losses(1, 1, 3));
    expect(pairs(folder)).toEqual([[1, 3]]);
  });

  test("without a run folder, warns and writes nothing", async () => {
    const before = readdirSync(".");
    await run(type, undefined, 0, losses(1, 1, 3));
    expect(logger.warn).toHaveBeenLastCalledWith(expect.stringContaining(`The ${type} writer writes nothing`));
    expect(readdirSync(".").filter((name) => /^(metrics|events)\./.test(name) && !before.includes(name))).toEqual([]);
  });
});

const awkward = [
  { step: 1, scalars: { loss: Number.NaN, step: 7 } },
  { step: 1, scalars: { '=SUM(1,"2")': -1 } },
  { step: 2, texts: { note: "no scalars" } },
  { step: 3, scalars: { loss: -Infinity, "a\nb": 1e-9 } },
];

test("JSON lines merge a step's records and keep non-finite values and any name", async () => {
  const folder = scratchDir();
  await run("JsonLines", folder, 0, awkward);
  expect(readers.JsonLines(readFileSync(join(folder, "metrics.jsonl")))).toEqual([
    { step: 1, epoch: 0, loss: "NaN", "scalars/step": 7, '=SUM(1,"2")': -1 },
    { step: 3, epoch: 0, loss: "-Infinity", "a\nb": 1e-9 },
  ]);
});

test("CSV grows columns, and names stay text", async () => {
  const folder = scratchDir();
  await run("Csv", folder, 0, awkward);
  await run("Csv", folder, 3, [{ step: 4, scalars: { '=SUM(1,"2")': 4, "a\nb": 5 } }]);
  expect(parse(readFileSync(join(folder, "metrics.csv")))).toEqual([
    ["step", "epoch", "loss", "scalars/step", `'=SUM(1,"2")`, "a\nb"],
    ["1", "0", "NaN", "7", "-1", ""],
    ["3", "0", "-Infinity", "", "", "1e-9"],
    ["4", "0", "", "", "4", "5"],
  ]);
});

test("CSV is cut in place on a resume, and its earlier rows are not read", async () => {
  const folder = scratchDir();
  const file = join(folder, "metrics.csv");
  await run("Csv", folder, 0, losses(1, 2000, 1));
  // A full reading would drop this row.
  writeFileSync(file, readFileSync(file, "utf8").replace("\n5,0,1\n", "\nodd\n"));
  await run("Csv", folder, 1990, losses(1990, 1991, 2));
  expect(readFileSync(file, "utf8")).toMatch(/\nodd\n.*\n1989,0,1\n1990,0,2\n1991,0,2\n$/s);
});

test("CSV goes on from a table that a spreadsheet saved, and moves aside one that is not its own", async () => {
  const folder = scratchDir();
  const file = join(folder, "metrics.csv");
  writeFileSync(file, Buffer.from("\uFEFFstep;epoch;loss\r\n1;0;0.5\r\n;;\r\n2;0;0.25", "utf16le"));
  await run("Csv", folder, 2, losses(3, 3, 1));
  expect(readFileSync(file, "utf8")).toBe("step,epoch,loss\n1,0,0.5\n2,0,0.25\n3,0,1\n");
  writeFileSync(file, "my notes\n");
  await run("Csv", folder, 2, losses(3, 3, 1));
  expect(filesIn(folder).map((each) => readFileSync(each, "utf8"))).toEqual(["step,epoch,loss\n3,0,1\n", "my notes\n"]);
});

test("the console gets one plain line for a record", async () => {
  const scalars = { lr: 3e-4, "train/loss": 0.12345, "train/\x1b[2Jn": 4, "time/step": 1 };
  await run({ type: "Console", include: ["lr", "train/"] }, undefined, 0, [{ step: 5, scalars }]);
  expect(logger.info).toHaveBeenLastCalledWith("step 5  epoch 0  lr 3.000e-4  train/loss 0.1235  train/ [2Jn 4");
});

test("the built package loads protobufjs only when a TensorBoard writer opens", () => {
  const script = `
    import { createRequire } from "node:module";
    import { WRITERS } from "treadle/core";
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("protobufjs"));
    const writer = WRITERS.build({ type: "TensorBoard" });
    const before = loaded();
    await writer.open({ runDir: process.argv[1], step: 0 });
    process.stdout.write([before, loaded()].join());`;
  const options = { cwd: fileURLToPath(new URL("../../../..", import.meta.url)), encoding: "utf8" };
  expect(execFileSync(process.execPath, ["--input-type=module", "-e", script, scratchDir()], options)).toBe(
    "false,true",
  );
});

needs("Python with TensorBoard", python)("TensorBoard reads every kind of summary, after a resume", async () => {
  const folder = scratchDir();
  const name = '../"点"\\';
  const points = { data: Float32Array.of(1, 2, 3, 4.5), shape: [2, 2], labels: ["", "a\tb"] };
  await run("TensorBoard", folder, 0, [
    {
      step: 1,
      scalars: { loss: 0, weights: 1 },
      images: {
        grey: { data: Float32Array.of(0.5, 7), width: 2, height: 1, channels: 1 },
        rgb: { data: Uint8Array.of(1, 2, 3), width: 1, height: 1, channels: 3 },
        rgba: { data: Uint8ClampedArray.of(9, 8, 7, 255), width: 1, height: 1, channels: 4 },
      },
      histograms: {
        weights: Float32Array.of(-1, 0, 4, Number.NaN),
        flat: Float64Array.of(2, 2),
        none: new Float32Array(),
      },
      texts: { note: "naïve <b>" },
      embeddings: { [name]: points },
    },
    { step: 2, scalars: { loss: Number.NaN } },
    { step: 3, scalars: { loss: 9 }, texts: { note: "lost" }, embeddings: { lost: points } },
  ]);
  await run("TensorBoard", folder, 2, [{ step: 3, scalars: { loss: Infinity } }]);

  const script = fileURLToPath(new URL("../../../../test/oracles/read_tensorboard.py", import.meta.url));
  expect(JSON.parse(execFileSync(python, [script, folder], { encoding: "utf8" }))).toEqual({
    scalars: {
      loss: [
        [1, "0.0"],
        [2, "nan"],
        [3, "inf"],
      ],
      weights: [[1, "1.0"]],
      "weights/histogram/nonFinite": [[1, "1.0"]],
    },
    images: {
      grey: [{ size: [2, 1], rgba: [128, 128, 128, 255, 255, 255, 255, 255] }],
      rgb: [{ size: [1, 1], rgba: [1, 2, 3, 255] }],
      rgba: [{ size: [1, 1], rgba: [9, 8, 7, 255] }],
    },
    histograms: {
      "weights/histogram": [{ min: -1, max: 4, num: 3, sum: 3, counted: 3 }],
      flat: [{ min: 2, max: 2, num: 2, sum: 4, counted: 2 }],
    },
    texts: { note: ["naïve <b>"] },
    embeddings: {
      [`${name}:1`]: {
        points: [
          [1, 2],
          [3, 4.5],
        ],
        labels: ["(empty)", "a b"],
      },
    },
  });
  expect(readdirSync(join(folder, "embeddings"))).toEqual([expect.stringMatching(/^step-1-_-[0-9a-f]{8}$/)]);
});
