// OpenCV's SIFT and ORB on the keypoints example's test images, beside the example's own figures if it has been run.
// It needs Debian's opencv-doc and python3-opencv. `node test/bench/keypoints.mjs [RUN_DIR]`
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { readJson } from "treadle";
import { matchingAccuracy, rawToRgb } from "treadle/keypoints";
import { toChannels, writeImage } from "treadle/media";
import { register } from "tsx/esm/api";

register({ tsconfig: false });
const { KEYPOINTS, OPENCV_DATA, opencvPairs } = await import("../../examples/keypoints/test-pairs.ts");

// The peers get each dark image developed as a camera would: demosaiced, white-balanced and gamma-encoded.
const cases = (await opencvPairs(OPENCV_DATA)).flatMap(({ name, clean, dark, truth }) => [
  { column: `${name} clean`, images: clean, truth },
  ...dark.map((raws) => ({ column: `${name} dark`, images: raws.map((raw) => rawToRgb(raw)), truth })),
]);
const folder = mkdtempSync(join(tmpdir(), "treadle-"));
let results;
try {
  const images = cases.flatMap((each) => each.images);
  const files = images.map((_, at) => join(folder, `${at}.png`));
  for (const [at, image] of images.entries()) await writeImage(files[at], toChannels(image, 1));
  const script = fileURLToPath(new URL("keypoints_peer.py", import.meta.url));
  results = JSON.parse(execFileSync("/usr/bin/python3", [script, String(KEYPOINTS), ...files], { maxBuffer: 2 ** 28 }));
} finally {
  rmSync(folder, { recursive: true });
}

const columns = [...new Set(cases.map(({ column }) => column))];
const percent = (share) => `${(100 * share).toFixed(1)}%`;
function score(method, column, blur) {
  const runs = results.filter((run) => run.method === method && run.blur === blur && cases[run.pair].column === column);
  const matchesOf = ({ matches }) => matches.map(([x0, y0, x1, y1]) => ({ point0: [x0, y0], point1: [x1, y1] }));
  const accuracies = runs.map((run) => matchingAccuracy(matchesOf(run), cases[run.pair].truth).accuracy);
  const fewest = Math.min(...runs.flatMap(({ keypoints }) => keypoints));
  return { accuracy: accuracies.reduce((sum, value) => sum + value) / runs.length, fewest };
}
const row = (cell) => Object.fromEntries(columns.map((column) => [column, cell(column)]));
const blurs = [...new Set(results.map(({ blur }) => blur))];
const table = {};
for (const method of ["SIFT", "ORB"]) {
  const bestOf = (tried) => (column) => {
    const [best] = tried.map((blur) => score(method, column, blur)).sort((a, b) => b.accuracy - a.accuracy);
    return percent(best.accuracy) + (best.fewest < KEYPOINTS ? ` (found ${best.fewest})` : "");
  };
  table[method] = row(bestOf([0]));
  table[`${method}, best blur`] = row(bestOf(blurs));
}
const resultFile = join(process.argv[2] ?? "runs/keypoints", "result.json");
for (const [name, figures] of Object.entries(existsSync(resultFile) ? (readJson(resultFile).networks ?? {}) : {})) {
  table[`Treadle, ${name}`] = row((column) => {
    const [pair, light] = column.split(" ");
    return figures[pair] ? percent(figures[pair][light].accuracy) : "";
  });
}
console.log(`Mutual matches within 3 pixels, of ${KEYPOINTS} keypoints an image.`);
console.table(table);
