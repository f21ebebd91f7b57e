// Runs every collective, and has rank 0 print what each rank saw.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { createRng, processGroup } from "treadle";

const group = processGroup();
const { rank, worldSize } = group;
const hash = (array) => createHash("sha1").update(array).digest("hex");
const valuesOf = (owner, length) => {
  const rng = createRng(owner, length);
  return Float32Array.from({ length }, () => (rng() - 0.5) * 10 ** Math.floor(8 * rng()));
};

const sums = [0, 1, 5, 2731, 100_003].map((length) => {
  // A view in the middle of a buffer, whose neighbours must stay as they are.
  const padded = new Float32Array(length + 2).fill(7);
  const values = padded.subarray(1, -1);
  values.set(valuesOf(rank, length));
  group.allReduce(values);
  const expected = valuesOf(0, length);
  for (let other = 1; other < worldSize; other++) {
    for (const [at, value] of valuesOf(other, length).entries()) expected[at] += value;
  }
  return hash(values) === hash(expected) && padded[0] === 7 && padded.at(-1) === 7;
});
const max = Int32Array.of(rank, -rank);
group.allReduce(max, "max");
const min = Float64Array.of(rank + 0.1, -rank - 0.1);
group.allReduce(min, "min");
const broadcast = Uint8Array.of(rank, rank + 1);
group.broadcast(broadcast, worldSize - 1);
group.barrier();
const value = group.broadcastValue(new Map([["from", Float32Array.of(rank)]]), worldSize - 1).get("from")[0];
const ragged = group.allGather("x".repeat(rank * 50_000)).map((text) => text.length);

const seen = { rank, worldSize, localRank: group.localRank, sums, max: [...max], min: [...min], value, ragged };
Object.assign(seen, { broadcast: [...broadcast], argv: process.argv.slice(2) });
Object.assign(seen, { threads: process.env.TREADLE_THREADS, gpu: process.env.CUDA_VISIBLE_DEVICES });
if (rank === 0 && process.argv.includes("--offspring")) {
  const size = `import(${JSON.stringify(import.meta.resolve("treadle"))}).then((t) => t.processGroup().worldSize)`;
  seen.child = Number(execFileSync(process.execPath, ["-e", `${size}.then(console.log)`]));
  const thread = new Worker(`${size}.then((n) => require("worker_threads").parentPort.postMessage(n))`, { eval: true });
  [seen.thread] = await once(thread, "message");
}
const all = group.allGather(seen);
if (rank === 0) console.log(`RESULT ${JSON.stringify(all)}`);
