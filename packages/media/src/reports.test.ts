import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import * as media from "treadle/media";
import { expect, test } from "vitest";
import { findProgram, needs } from "../../../test/support/needs.js";
import { scratchDir } from "../../../test/support/scratch.js";
import { logTestResults, plotTestResults } from "../../counting/src/compare-test-runs.js";
import { matchGlob } from "./match-glob.js";

async function svgOf(plot) {
  const path = join(scratchDir(), "plot.svg");
  await media.writePlot(path, plot);
  return readFileSync(path, "utf8");
}

test("a log axis spaces powers evenly, and leaves a gap for a value of 0 or less", async () => {
  const svg = await svgOf({ series: [{ y: [1, 10, 100, 0, -1, 1, 100] }], y: { log: true } });
  const line = /d="([^"]+)"[^>]*stroke="#1f77b4"/.exec(svg)[1];
  const heights = [...line.matchAll(/,([\d.]+)/g)].map(([, y]) => Number(y));
  expect([line.match(/M/g).length, heights.length]).toEqual([2, 5]);
  expect(heights[0] - heights[1]).toBeCloseTo(heights[1] - heights[2], 2);
});

test("a picture has the asked size, and its band is the line's colour at 0.2", async () => {
  const path = join(scratchDir(), "new/plot.PNG");
  const series = [{ name: "a\u0000<b>", y: [0, 0], band: { low: [0, 0], high: [1, 1] }, color: "#000000" }];
  await media.writePlot(path, { series, width: 300, height: 100 }, { scale: 3 });
  expect(await sharp(path).metadata()).toMatchObject({ width: 900, height: 300, density: 300 });
  const { data } = await media.readImage(path, { channels: 1 });
  expect(data.filter((value) => Math.abs(value - 0.8) < 0.01).length).toBeGreaterThan(data.length / 4);
});

test("a plot that cannot be drawn is refused", async () => {
  await expect(svgOf({ series: [] })).rejects.toThrow(/1 to 200 series/);
  await expect(svgOf({ series: [{ x: [1], y: [1, 2] }] })).rejects.toThrow(/series\[0\].x has 1 values/);
  await expect(svgOf({ series: [{ y: new Float32Array(200_001) }] })).rejects.toThrow(/200000 points/);
  await expect(svgOf({ series: [{ y: [1] }], width: 1e6 })).rejects.toThrow(/pixels at most/);
  await expect(media.writePlot("plot.pdf", { series: [{ y: [1] }] })).rejects.toThrow(/\.png/);
});

test("formulas stay text in a CSV, and numbers stay numbers", async () => {
  const path = join(scratchDir(), "table.csv");
  await media.writeCsv(path, [{ "@a": -1, b: "-1+1" }, { constructor: "x;=1", b: "\t=1" }, { b: [1, 2] }]);
  expect(readFileSync(path, "utf8")).toBe(`'@a,b,constructor\n-1,'-1+1,\n,"'\t=1","x;=1"\n,"[1,2]",\n`);
});

test("test runs are collected by name and plotted, from files as people save them", async () => {
  const folder = scratchDir();
  const csv = join(folder, "logs.csv");
  await logTestResults(folder);
  expect(readFileSync(csv, "utf8")).toBe("name\n");
  await expect(plotTestResults(folder)).rejects.toThrow(/nothing to plot/);
  const logs = {
    b: Buffer.from('\ufeff{"MAE": 9}\r\n{"MAE": 2.5, "NAE": NaN, "note": "NaN"}\r\n\r\n', "utf16le"),
    "=a": '{"RMSE": 4, "MAE": 3, "NAE": 0}',
  };
  for (const [name, text] of Object.entries(logs)) {
    mkdirSync(join(folder, name));
    writeFileSync(join(folder, name, "log.txt"), text);
  }
  await logTestResults(folder);
  expect(readFileSync(csv, "utf8")).toBe("name,RMSE,MAE,NAE,note\n'=a,4,3,0,\nb,,2.5,,NaN\n");
  const drawn = async () => {
    await plotTestResults(folder);
    return readFileSync(join(folder, "plot.html"), "utf8");
  };
  const clean = await drawn();
  expect(clean).toContain(">=a<");
  expect(await media.readImageSize(join(folder, "plot.jpeg"))).toEqual({ width: 2880, height: 1680 });
  writeFileSync(csv, "\ufeffResults\r\n\r\nName;rmse;mae;nae\r\nb;;2,5;\r\n'=a;4;3;0\r\n");
  expect(await drawn()).toBe(clean);
  writeFileSync(join(folder, "b/log.txt"), '{"MAE": 1}\n{"MAE": ');
  await expect(logTestResults(folder)).rejects.toThrow(/log.txt, line 2: expected a JSON object/);
  writeFileSync(join(folder, "b/log.txt"), "[".repeat(5000));
  await expect(logTestResults(folder)).rejects.toThrow(/over the limit/);
});

test("patterns match as in a shell", () => {
  const matching = (pattern) => ["a1.png", "b22.png", "[.png"].filter((name) => matchGlob(name, pattern)).join(" ");
  expect(["*2.png", "??.png", "[a-b]*", "[!a]*", "[.png", "a"].map(matching)).toEqual([
    "b22.png",
    "a1.png",
    "a1.png b22.png",
    "b22.png [.png",
    "[.png",
    "",
  ]);
  expect(matchGlob("a".repeat(200), `${"*a".repeat(100)}b`)).toBe(false);
});

const grey = (fill, width = 9) => media.createImage({ width, height: 7, channels: 1, fill });

needs("ffmpeg", findProgram("ffprobe"))(
  "a video has each matching frame once, in order, whatever the names",
  async () => {
    const folder = join(scratchDir(), "[a] %d");
    const names = ["f 1'$(x).png", "f 10.JPG", "f 2;%03d.png", "other.png"];
    for (const [at, name] of names.entries()) await media.writeImage(join(folder, name), grey(at / 4, 9 + at));
    const path = join(folder, "-y pipe:%d.mp4");
    const levels = () => {
      const bytes = execFileSync("ffmpeg", [
        "-v",
        "error",
        "-i",
        path,
        "-s",
        "1x1",
        "-pix_fmt",
        "gray",
        "-f",
        "rawvideo",
        "-",
      ]);
      return [...bytes].map((level) => Math.round(level / 64));
    };
    const progress = [];
    const options = {
      pattern: "f *",
      fps: 12.5,
      width: 33,
      height: 17,
      progress: (...counts) => progress.push(counts.join("/")),
    };
    expect(await media.writeVideo(path, folder, options)).toBe(3);
    const entries = "stream=codec_name,width,height,r_frame_rate,nb_read_frames";
    const probed = execFileSync("ffprobe", [
      "-v",
      "error",
      "-count_frames",
      "-show_entries",
      entries,
      "-of",
      "csv=p=0",
      path,
    ]);
    expect([`${probed}`.trim(), levels(), progress]).toEqual(["mpeg4,33,17,25/2,3", [0, 1, 2], ["1/3", "2/3", "3/3"]]);
    await media.writeVideo(path, folder, { ...options, numericOrder: true });

    writeFileSync(join(folder, "f 3.png"), "no image");
    await expect(media.writeVideo(path, folder, options)).rejects.toThrow(/Cannot read the image .*f 3.png/);
    await expect(media.writeVideo(path, [])).rejects.toThrow(/no frames/);
    expect([levels(), readdirSync(folder).length]).toEqual([[0, 2, 1], 6]);
    await media.writeVideo(path, new Set([grey(0.75), grey(0.25)]), { width: 16, height: 16, codec: "h264" });
    expect(levels()).toEqual([3, 1]);
  },
);

test("a video that cannot be made says why", async () => {
  const folder = scratchDir();
  const write = (frames, options) => media.writeVideo(join(folder, "a.mp4"), frames, options);
  await expect(write([grey(0)], { ffmpeg: join(folder, "absent") })).rejects.toThrow(
    /needs the program ffmpeg.*not found/,
  );
  await expect(write([grey(0), grey(1)], { ffmpeg: process.execPath })).rejects.toThrow(/ffmpeg failed/);
  await expect(write(folder, { pattern: "*.png" })).rejects.toThrow(/No image in .* matches "\*.png"/);
  await expect(write([grey(0)], { fsp: 5 })).rejects.toThrow(/unknown option "fsp"/);
  await expect(write([grey(0)], { fps: 0 })).rejects.toThrow(/fps/);
  await expect(write([grey(0)], { width: 9000 })).rejects.toThrow(/2 to 8190/);
  expect(readdirSync(folder)).toEqual([]);
});
