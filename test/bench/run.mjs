// `npm run bench [-- WORKLOAD...] [--skip compile,tfjs-node,wasm]`: step times beside PyTorch and stock tfjs-node.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { installAndBuild } from "../../scripts/project.mjs";
import { beside, geometricMean, measure, printTable, python } from "./measure.mjs";

const CORE = ["mlp", "cnn", "resnet", "gpt"];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { skip: { type: "string", default: "" } },
});
const wanted = (peer) => !values.skip.split(",").includes(peer);
const node = (script, ...args) => measure(process.execPath, [beside(script), ...args]);
installAndBuild();

function pytorch(name) {
  const runs = ["eager", "tuned", "compile"].filter(wanted).flatMap((mode) => {
    const result = measure(python, [beside("torch_peer.py"), mode, name]);
    return result ? [{ mode, startedAt: result.startedAt, ...result[name] }] : [];
  });
  // Each figure is that of PyTorch's best mode for it.
  const least = (read) => (runs.length > 0 ? Math.min(...runs.map(read)) : Number.NaN);
  const stepMs = least((run) => run.stepMs);
  const mode = runs.find((run) => run.stepMs === stepMs)?.mode;
  return { stepMs, mode, startMs: least((run) => run.firstStepAt - run.startedAt), peakMb: least((run) => run.peakMb) };
}

const results = (positionals.length > 0 ? positionals : [...CORE, "unet", "rnn"]).map((name) => {
  console.error(`Measuring ${name}.`);
  const native = node("treadle-step.mjs", "native", name);
  const torch = pytorch(name);
  const stock = wanted("tfjs-node") ? node("tfjs-node-peer.mjs", name) : undefined;
  const wasm = wanted("wasm") ? node("treadle-step.mjs", "wasm", name) : undefined;
  const ratios = [native?.stepMs / torch.stepMs, stock?.stepMs / native?.stepMs, wasm?.stepMs / torch.stepMs];
  return { name, native, torch, stock, wasm, ratios };
});

const core = results.filter(({ name }) => CORE.includes(name));
const means = [0, 1, 2].map((column) => geometricMean(core.map(({ ratios }) => ratios[column])));
console.log(`Median milliseconds a step, on ${cpus().length} cores of ${cpus()[0].model}.`);
printTable([
  [
    "workload",
    "native",
    "PyTorch",
    "its mode",
    "tfjs-node",
    "wasm",
    "native / PyTorch",
    "tfjs-node / native",
    "wasm / PyTorch",
  ],
  ...results.map(({ name, native, torch, stock, wasm, ratios }) => [
    name,
    native?.stepMs,
    torch.stepMs,
    torch.mode,
    stock?.stepMs,
    wasm?.stepMs,
    ...ratios,
  ]),
  [`geometric mean of ${core.map(({ name }) => name).join(", ")}`, "", "", "", "", "", ...means],
]);
printTable([
  ["workload", "start to first step, ms", "PyTorch", "peak memory, MB", "PyTorch"],
  ...results.map(({ name, native, torch }) => [
    name,
    native?.firstStepAt - native?.startedAt,
    torch.startMs,
    native?.peakMb,
    torch.peakMb,
  ]),
]);
