import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createImage, writeImage } from "treadle/media";
import { recognizeText } from "treadle/text";
import { expect, test } from "vitest";
import { LAUNCHERS, launchCommand, script, start, succeed } from "../../../test/distributed/jobs.js";
import { needs } from "../../../test/support/needs.js";
import { scratchDir } from "../../../test/support/scratch.js";

const DIGITS = "/usr/share/doc/opencv-doc/examples/data/digits.png";
const example = (runDir, ...options) => [
  process.execPath,
  "scripts/example.mjs",
  "text",
  "--run-dir",
  runDir,
  "--scale",
  "0.002",
  ...options,
];
const resultOf = (runDir) => JSON.parse(readFileSync(join(runDir, "result.json"), "utf8"));

test("the example runs on a machine with no fonts, and then on a user's folder in the same run folder", async () => {
  const [runDir, data] = [scratchDir(), scratchDir()];
  const fontConfig = join(runDir, "fonts.conf");
  writeFileSync(fontConfig, `<fontconfig><cachedir>${runDir}</cachedir></fontconfig>`);
  await succeed(example(runDir), process.platform === "linux" ? { FONTCONFIG_FILE: fontConfig } : {});
  for (const name of ["cwr", "visionCwr", "occludedCwr", "occludedVisionCwr", "outOfVocabularyCwr"]) {
    expect(resultOf(runDir)[name], name).toBeTypeOf("number");
  }
  if (process.platform === "linux") expect(resultOf(runDir).source.fonts).toEqual(["bitmap"]);

  const labels = ["007", "12", "3.5", "40", "5", "66"];
  for (const at of labels.keys())
    await writeImage(join(data, `${at}.jpg`), createImage({ width: 30, height: 12, fill: at / 6 }));
  writeFileSync(join(data, "labels.csv"), labels.map((label, at) => `${at}.jpg,${label}\r\n`).join(""));
  const { output } = await succeed(example(runDir, "--data", data));
  expect(output).toContain('line 3: "." is outside the charset');
  const first = resultOf(runDir);
  expect(first.source).toMatchObject({ train: 5, val: 1 });
  expect(readdirSync(join(runDir, "test-alignment", "attn"))).toHaveLength(1);
  const { text } = await recognizeText(join(runDir, "reader.safetensors"), join(data, "0.jpg"));
  expect(text).toBe((await recognizeText(first.model, join(data, "0.jpg"))).text);
  await succeed(example(runDir, "--data", data, "--label-column", "2"));
  expect(resultOf(runDir)).toEqual({ ...first, seconds: expect.any(Number) });
  const refused = await start(example(runDir, "--data", join(data, "absent"))).ended;
  expect([refused.code, refused.output]).toEqual([1, expect.stringContaining("no such folder")]);
});

needs("opencv-doc", existsSync(DIGITS))("the example composes handwriting", async () => {
  const runDir = scratchDir();
  await succeed(example(runDir, "--digits", DIGITS));
  expect(resultOf(runDir).source).toMatchObject({ train: 9, val: 1, test: 10 });
});

const [{ name, mpirun }] = LAUNCHERS;
needs(name, mpirun)("two ranks score and dump what one does", async () => {
  const runs = [];
  for (const procs of [1, 2]) {
    const runDir = scratchDir();
    const { result } = await succeed(launchCommand(mpirun, procs, script("text.mjs"), runDir));
    const folder = join(runDir, "test-alignment");
    runs.push({
      result,
      list: readFileSync(join(folder, "alignment.txt"), "utf8"),
      sheets: readdirSync(join(folder, "attn")),
    });
  }
  const [one, two] = runs;
  expect(one.sheets).toHaveLength(5);
  const near = Object.entries(one.result).map(([score, value]) => [score, expect.closeTo(value, 4)]);
  expect(two).toEqual({ ...one, result: Object.fromEntries(near) });
});
