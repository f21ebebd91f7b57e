import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { chromium } from "playwright-core";
import { readTable } from "treadle/data";
import { runsPlot, writePlot } from "treadle/media";
import { describe, expect, onTestFinished, test } from "vitest";
import { Curve } from "../packages/cli/src/report/curve.js";
import { gatherReport } from "../packages/cli/src/report/write-report.js";
import { findProgram, needs } from "./support/needs.js";
import { scratchDir } from "./support/scratch.js";
import { samples, toy } from "./support/toy.js";

const CLI = resolve("dist/cli.js");
const MARKUP = `<img src=x onerror="console.error(1)"><!--<script>`;
const FORMULA = "=HYPERLINK(A1;1)";

const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
const treadleReport = (cwd, ...words) =>
  spawnSync(process.execPath, [CLI, "report", ...words], { cwd, encoding: "utf8" });
const curveOf = (run, name) => new Map(run.curves).get(name);

/** A folder with these files. A list is written as JSON lines, and a record as JSON. */
function folderOf(files) {
  const folder = scratchDir();
  for (const [name, content] of Object.entries(files)) {
    const isText = typeof content === "string" || Buffer.isBuffer(content);
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isText ? content : jsonLines([content].flat()));
  }
  return folder;
}

describe("reading runs", () => {
  test("a real run, while it goes, once stopped, and after a resume", async () => {
    const runDir = scratchDir();
    const look = () => gatherReport([runDir]).runs[0];
    const seen = [];
    const train = async (stopAt) => {
      const watch = {
        name: "Watch",
        afterStep({ step, stop }) {
          if (step === 3) seen.push(look());
          if (step === stopAt) stop("enough");
        },
      };
      const hooks = [watch, { type: "Checkpoint", best: { metric: "loss" } }];
      const data = { val: samples(2) };
      const trainer = toy({ runDir, resume: "auto", epochs: 6, data, hooks, logLevel: "info" });
      await trainer.train();
      return trainer.storage.latest()["time/spent/step"];
    };
    const first = await train(4);
    expect(seen[0]).toMatchObject({ status: "running", step: 2, totalSteps: 12, notes: [] });
    expect(look()).toMatchObject({ status: "stopped", step: 4, resumes: 0 });
    const second = await train();
    const run = look();
    const [best] = JSON.parse(readFileSync(join(runDir, "checkpoints/index.json"), "utf8")).best;
    expect(run).toMatchObject({
      status: "finished",
      step: 12,
      stepsPerEpoch: 2,
      resumes: 1,
      bestCheckpoint: best.file,
    });
    expect(run.scores[0]).toEqual([best.step, best.value]);
    expect(run.spent.step).toBeCloseTo(first + second, 9);
  });

  test("time adds up over resumes, also over one that only the log shows", () => {
    const spent = [5, 10, 2, 4, 7, 9].map((seconds, at) => ({ step: at + 1, "time/spent/step": seconds }));
    const resumed = (step) => `t Resumed from x at step ${step}.\nt Training 1 parameters for 6 steps\n`;
    const log = `t Training 1 parameters for 6 steps\n${resumed(5)}${resumed(4)}`;
    const [run] = gatherReport([folderOf({ "metrics.jsonl": spent, "train.log": log })]).runs;
    expect([run.spent.step, run.resumes]).toEqual([10 + 4 + 9, 2]);
    expect(run.clock.map(([, seconds]) => seconds)).toEqual([0, 5, 10, 12, 14, 21, 23]);
  });

  test("a torn last line is passed over in silence, and other damage with a note", () => {
    const lines = `{"step":1,"a":1}\n{"step":2,"a":"NaN"}\n{"step":3,"a": Infinity}\n{"step":4,"a":4}\n`;
    const read = (files) => gatherReport([folderOf(files)]).runs[0];
    const clean = read({ "metrics.jsonl": lines });
    expect(curveOf(clean, "a")).toMatchObject({ steps: [1, 4], means: [1, 4], nonFinite: [2, 3] });
    const variants = [
      `${lines}{"step":5,"a":0.`,
      `\ufeff${lines.replaceAll("\n", "\r\n\r\n")}`,
      Buffer.from(`\ufeff${lines}`, "utf16le"),
    ];
    for (const text of variants)
      expect(read({ "metrics.jsonl": text })).toMatchObject({ curves: clean.curves, notes: [] });
    expect(read({ "metrics.csv": "step;a\n1;1\n2;NaN\n3;Infinity\n4;4\n5;\n" }).curves).toEqual(clean.curves);

    const long = `{"step":0,"a":9,"pad":"${"x".repeat(3 * 2 ** 20)}"}\n`;
    const damaged = read({
      "metrics.jsonl": `${long}null\n${lines}`,
      "config.json": "[".repeat(1e5),
      "checkpoints/index.json": { best: [7, null] },
    });
    expect(damaged.curves).toEqual(clean.curves);
    expect(damaged.notes).toEqual([
      expect.stringMatching(/^config.json.*nested/),
      expect.stringMatching(/2 lines, from line 1/),
    ]);
    const wide = read({ "metrics.jsonl": { step: 1, ...Array(600).fill(1) } });
    expect([wide.curves.length, wide.notes.length]).toEqual([500, 1]);
  });

  test("lines are whole across the pieces of a long file, and steps that go back replace the earlier ones", () => {
    const rows = Array.from({ length: 1500 }, (_, step) => ({ step, a: step, pad: "é".repeat(700) }));
    const [run] = gatherReport([folderOf({ "metrics.jsonl": [...rows, { step: 1400, a: -1 }] })]).runs;
    expect(curveOf(run, "a").means).toEqual([...Array(1400).keys(), -1]);
    expect(run.notes).toEqual([expect.stringContaining("go back")]);
  });

  test("a curve of any length keeps its extremes, at their steps", () => {
    const holds = (length, [up, down], points) => {
      const curve = new Curve();
      const [high, low] = [up % length, down % length];
      fc.pre(high !== low);
      for (let step = 0; step < length; step++)
        curve.add(step, step === high ? 50 : step === low ? -50 : Math.sin(step));
      const { steps, means, extremes = steps.map((step, at) => [step, means[at]]) } = curve.summarize(points);
      expect(steps.length).toBeLessThanOrEqual(points);
      expect(extremes.filter(([, value]) => Math.abs(value) === 50).map(([step]) => step)).toEqual(
        expect.arrayContaining([high, low]),
      );
      expect([curve.best("max"), curve.best("min")].flat()).toEqual([high, 50, low, -50]);
    };
    const sizes = [
      fc.integer({ min: 2, max: 20_000 }),
      fc.tuple(fc.nat(), fc.nat()),
      fc.integer({ min: 64, max: 2048 }),
    ];
    fc.assert(fc.property(...sizes, holds), { seed: 1, numRuns: 40 });
  });

  test("a score's direction comes from the run, then from its name", () => {
    const row = (step, value) => ({
      step,
      ...Object.fromEntries(["mIoU", "wordError", "odd", "lossless"].map((name) => [`val/${name}`, value])),
    });
    const config = { hooks: [{ type: "EarlyStopping", metric: "odd", mode: "max" }] };
    const { scores, runs } = gatherReport([
      folderOf({ "metrics.jsonl": [row(1, 3), row(2, 0), row(3, 1), row(4, 3), row(5, 2)], "config.json": config }),
    ]);
    expect(scores.map(({ name, mode }, at) => `${name} ${mode} ${runs[0].scores[at]}`)).toEqual([
      "val/odd max 1,3",
      "val/mIoU max 1,3",
      "val/wordError min 2,0",
      "val/lossless last 5,2",
    ]);
  });

  test("runs are found below a folder, once each, and configs are compared by hook, without secrets", () => {
    const folder = folderOf({
      "a/seed/train.log": "",
      "a/seed/config.json": { runDir: "a", hooks: [{ type: "Ema", decay: 0.9 }], store: { token: "hush" } },
      "b/seed/train.log": "",
      "b/seed/config.json": {
        runDir: "b",
        hooks: [{ type: "Timer" }, { type: "Ema", decay: 0.9 }],
        weights: "https://me:hush@example.org/w?hush",
      },
      "report.html": "",
    });
    symlinkSync(folder, join(folder, "loop"));
    const { runs, settings } = gatherReport([folder, join(folder, "a/seed/train.log"), join(folder, "report.html")]);
    expect(runs.map(({ name }) => name)).toEqual(["a/seed", "b/seed"]);
    expect(settings.filter(({ values }) => values[0] !== values[1]).map(({ path }) => path)).toEqual([
      "hooks.Timer.type",
      "store.token",
      "weights",
    ]);
    expect(JSON.stringify(settings)).not.toContain("hush");
    expect(() => gatherReport([join(folder, "nope")])).toThrow(/no such folder/);
    expect(() => gatherReport([scratchDir()])).toThrow(/no run is in it/);
    const many = Object.fromEntries(Array.from({ length: 201 }, (_, at) => [`${at}/train.log`, ""]));
    expect(() => gatherReport([folderOf(many)])).toThrow(/200 runs at most/);
  });
});

test("the command never writes over a run's log", () => {
  const folder = folderOf({ "metrics.jsonl": { step: 1 } });
  expect(treadleReport(folder, ".", "--out", "metrics.jsonl")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(".html"),
  });
});

test("--watch follows a run, and ends with it", async () => {
  const folder = scratchDir();
  let [watcher, closed] = [];
  const start = {
    name: "Start",
    async afterStep({ step }) {
      if (step !== 1) return;
      watcher = spawn(process.execPath, [CLI, "report", ".", "--watch"], { cwd: folder });
      closed = once(watcher, "close");
      onTestFinished(() => void watcher.kill());
      expect(`${await once(watcher.stdout, "data")}`).toContain("up to date");
    },
  };
  await toy({ runDir: folder, hooks: [start], logLevel: "info" }).train();
  expect((await closed)[0]).toBe(0);
  expect(readFileSync(join(folder, "report.html"), "utf8")).toContain('"status":"finished","step":2');
});

const browserPath = findProgram("chromium") ?? findProgram("chromium-browser");

needs("Chromium", browserPath)("the pages work offline, and names stay text in them and in the CSV", async () => {
  const rows = (scale) =>
    Array.from({ length: 5000 }, (_, at) => ({
      step: at + 1,
      "train/loss": at === 3333 ? 40 : scale / (1 + at / 100),
      "time/spent/step": at / 100,
      ...(at % 1000 === 0 && { "val/loss": scale, [`</script>${MARKUP}`]: "NaN", ["__proto__"]: 1e308 }),
    }));
  const folder = folderOf({
    [`${MARKUP}/metrics.jsonl`]: rows(2),
    [`${MARKUP}/config.json`]: { same: 1, [MARKUP]: FORMULA },
    [`${FORMULA}/metrics.jsonl`]: rows(1),
    [`${FORMULA}/config.json`]: { same: 1, [MARKUP]: -1 },
    "007/train.log": "",
  });
  appendFileSync(join(folder, FORMULA, "metrics.jsonl"), '{"step":5001,"train/lo');
  expect(treadleReport(folder, MARKUP, FORMULA, "007", "--csv", "runs.csv", "--title", MARKUP).status).toBe(0);
  const table = readTable(join(folder, "runs.csv"));
  expect(table.texts("name")).toEqual(["007", MARKUP, `'${FORMULA}`]);
  expect(table.texts(`config.${MARKUP}`)).toEqual(["", `'${FORMULA}`, "-1"]);

  const args = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
  const browser = await chromium.launch({ executablePath: browserPath, args: [...args, "--no-first-run"] });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ offline: true });
  const trouble = [];
  for (const event of ["console", "pageerror"]) page.on(event, (what) => trouble.push(`${what.text?.() ?? what}`));
  page.on("request", (request) => request.isNavigationRequest() || trouble.push(request.url()));
  await page.goto(pathToFileURL(join(folder, "report.html")).href);
  const texts = (selector) => page.locator(selector).allTextContents();
  const eventually = (selector) => expect.poll(() => texts(selector), { timeout: 30_000 });
  expect(await texts("h1, #scores td .best, #scores tbody .run, img")).toEqual([MARKUP, MARKUP, FORMULA, "1", "007"]);
  expect(await texts("#settings tbody tr > *")).toEqual([MARKUP, FORMULA, "-1"]);
  expect(await texts("#time b")).toEqual(["50.0 s", "50.0 s"]);

  const loss = 'figure[data-name="train/loss"]';
  expect(await texts(`${loss} text`)).toContain("40");
  await page.getByLabel("Clip outliers").check();
  await eventually(`${loss} text`).not.toContain("40");
  const { x, y } = await page.locator(loss).boundingBox();
  await page.mouse.move(x + 100, y + 100);
  await eventually(".tooltip .run").toEqual([MARKUP, FORMULA]);
  await page.mouse.down();
  await page.mouse.move(x + 160, y + 100);
  await page.mouse.up();
  await page.getByRole("button", { name: "Reset zoom" }).click();
  for (const name of ["log", "time", "val/loss"]) await page.getByRole("button", { name, exact: true }).first().click();
  await page.locator(".more button").click();
  await page.getByLabel(`Show ${MARKUP}`).uncheck();
  await eventually("#time .run").toEqual([FORMULA]);
  await page.reload();
  expect(await texts("#scores tbody .run")).toEqual([FORMULA, MARKUP, "007"]);
  expect(await texts("figure:has(.warning) b")).toEqual([`</script>${MARKUP}`]);

  await writePlot(join(folder, "plot.html"), {
    ...runsPlot([{ name: "<img src=x>", MAE: 1 }]),
    title: `</title>${MARKUP}`,
  });
  await page.goto(pathToFileURL(join(folder, "plot.html")).href);
  expect(await texts("text")).toEqual(expect.arrayContaining(["<img src=x>", `</title>${MARKUP}`]));
  expect(trouble).toEqual([]);
});
