// Two single-thread ranks against one on `resnet`, beside PyTorch's DistributedDataParallel on Gloo, and the cost of
// an all-reduce. With an argument, this file is one rank of one of those measurements.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
// The warm-up is long because V8 goes on compiling, on other threads, for the first few dozen steps.
const [WARMUP_STEPS, STEPS] = [40, 40];

async function stepMs(batchSize) {
  const { tf, Trainer, useEngine } = await import("treadle");
  const { resnet } = await import("./workloads.mjs");
  await useEngine("native", { threads: 1, parallelOps: 1 });
  const { model, sample, loss } = resnet(tf);
  const samples = Array.from({ length: batchSize }, sample);
  const times = [];
  class Bench extends Trainer {
    computeLoss(batch) {
      return { loss: loss(batch) };
    }
  }
  await new Bench({
    model,
    data: { train: { length: batchSize * 1000, get: (index) => samples[index % batchSize] }, batchSize },
    optimizer: { type: "Adam", lr: 1e-3 },
    steps: WARMUP_STEPS + STEPS,
    hooks: [{ name: "Clock", afterStep: () => void times.push(performance.now()) }],
    logLevel: "error",
  }).train();
  return median(times.slice(WARMUP_STEPS).map((time, at) => time - times[WARMUP_STEPS + at - 1]));
}

function allReduceMs(group, length) {
  const values = new Float32Array(length);
  const times = Array.from({ length: length > 1000 ? 50 : 5000 }, () => {
    const began = performance.now();
    group.allReduce(values);
    return performance.now() - began;
  });
  return median(times);
}

async function measureAsRank(what) {
  if (what === "apart") {
    process.env.TREADLE_DISTRIBUTED = "off";
    return measureAsRank("32");
  }
  const group = (await import("treadle")).processGroup();
  const result = what === "reduce" ? [1, 1e6].map((length) => allReduceMs(group, length)) : await stepMs(Number(what));
  if (group.rank === 0) console.log(`RESULT ${JSON.stringify(result)}`);
}

function run(program, ...parameters) {
  const env = { ...process.env, TREADLE_THREADS: "1", OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo" };
  const output = execFileSync(program, parameters.map(String), { env, encoding: "utf8", stdio: ["ignore", "pipe", 2] });
  return JSON.parse(/^RESULT (.*)/m.exec(output)[1]);
}

function compare() {
  const treadle = (procs, what) => {
    const launch = procs > 1 ? [here("../../dist/cli.js"), "launch", "--procs", procs] : [];
    return run(process.execPath, ...launch, here("scaling.mjs"), what);
  };
  const python = process.env.TREADLE_TEST_PYTHON;
  const peers = { Treadle: () => [treadle(1, 64), treadle(2, 64), treadle(2, 128)] };
  if (python) peers["PyTorch DDP, Gloo"] = () => run(python, "-B", here("scaling_peer.py"), WARMUP_STEPS, STEPS);
  const line = (name, ...cells) => console.log(name.padEnd(20) + cells.map((cell) => cell.padStart(16)).join(""));
  line("resnet, ms a step", "1 rank x 64", "2 ranks x 32", "speed-up", "2 ranks x 64", "speed-up");
  for (const [name, measure] of Object.entries(peers)) {
    const [one, split, doubled] = measure();
    line(
      name,
      one.toFixed(1),
      split.toFixed(1),
      (one / split).toFixed(2),
      doubled.toFixed(1),
      ((2 * one) / doubled).toFixed(2),
    );
  }
  if (!python) console.log("Set TREADLE_TEST_PYTHON to a Python with PyTorch to see the peer.");
  // What the machine allows: cores that share a cache or a physical core slow each other with no message passed.
  const apart = run(process.execPath, here("../../dist/cli.js"), "launch", "--procs", 2, here("scaling.mjs"), "apart");
  console.log(`2 unconnected Treadle processes x 32, at the same time: ${apart.toFixed(1)} ms`);
  const [small, large] = treadle(2, "reduce");
  console.log(`all-reduce over 2 local ranks: 1 float ${small.toFixed(4)} ms, 1,000,000 floats ${large.toFixed(2)} ms`);
}

if (process.argv[2]) await measureAsRank(process.argv[2]);
else compare();
