// HDBSCAN on 15,000 points of 16 columns, against scikit-learn in the same run. Both use one thread, so the
// times are processor times. Needs TREADLE_TEST_PYTHON.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRng, randomNormal, writeNpy } from "treadle/data";
import { hdbscan } from "treadle/segmentation";

const PEER = `
import json, sys, time, numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
points, ours = np.load(sys.argv[1]), np.load(sys.argv[2])
start = time.process_time()
labels = HDBSCAN(30, 31, copy=True).fit_predict(points)
print(json.dumps([time.process_time() - start, adjusted_rand_score(labels, ours)]))`;
const shape = [15_000, 16];

function blobs(count, spread) {
  const rng = createRng(count);
  const centres = Array.from({ length: 16 * count }, () => randomNormal(rng));
  return Float64Array.from({ length: shape[0] * 16 }, (_, at) =>
    randomNormal(rng, centres[at % centres.length], spread),
  );
}

const folder = mkdtempSync(join(tmpdir(), "treadle-"));
const files = ["points.npy", "labels.npy"].map((name) => join(folder, name));
const rows = {};
try {
  for (const [name, data] of Object.entries({ "40 tight blobs": blobs(40, 0.05), "6 wide blobs": blobs(6, 0.5) })) {
    const start = process.cpuUsage();
    const labels = hdbscan({ data, shape }, { minClusterSize: 30, minSamples: 30 });
    const { user, system } = process.cpuUsage(start);
    const ours = (user + system) / 1e6;
    writeNpy(files[0], { data, shape });
    writeNpy(files[1], { data: Int32Array.from(labels) });
    const [peer, ari] = JSON.parse(execFileSync(process.env.TREADLE_TEST_PYTHON ?? "python3", ["-c", PEER, ...files]));
    const round = (value, digits = 2) => Number(value.toFixed(digits));
    rows[name] = {
      "ours (s)": round(ours),
      "scikit-learn (s)": round(peer),
      ratio: round(ours / peer),
      ARI: round(ari, 4),
    };
  }
} finally {
  rmSync(folder, { recursive: true });
}
console.table(rows);
console.log(`Peak memory of this process: ${Math.round(process.resourceUsage().maxRSS / 1024)} MiB`);
