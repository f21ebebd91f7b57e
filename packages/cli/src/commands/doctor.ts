import { fork } from "node:child_process";
import { availableParallelism } from "node:os";
import type { EngineInfo, EngineName } from "treadle";
import type { CommandModule } from "yargs";

interface DoctorArguments {
  json?: boolean;
  probe?: EngineName | "auto";
}

type Finding = ({ works: true } & EngineInfo) | { works: false; reason: string };

const ENGINES = ["native", "wasm", "tfjs-node"] as const;
const PROBE_TIMEOUT_MS = 120_000;

/** Starts an engine and differentiates a small product on it. */
async function tryEngine(name: EngineName | "auto"): Promise<Finding> {
  const { tf, useEngine } = await import("treadle");
  try {
    const info = await useEngine(name);
    const gradient = tf
      .grad((x) => tf.sum(tf.matMul(x, x)))(tf.ones([2, 2]))
      .dataSync()
      .join();
    if (gradient !== "4,4,4,4") throw new Error(`It starts, but computes ${gradient} where 4,4,4,4 is right.`);
    return { works: true, ...info };
  } catch (error) {
    return { works: false, reason: (error as Error).message };
  }
}

/** Each engine is tried in a process of its own, since a library built for another processor can end it. */
function probe(name: EngineName | "auto"): Promise<Finding> {
  const child = fork(process.argv[1], ["doctor", "--probe", name], {
    stdio: ["ignore", "ignore", "pipe", "ipc"],
    timeout: PROBE_TIMEOUT_MS,
  });
  let errors = "";
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    errors = (errors + text).slice(-500);
  });
  return new Promise((resolve, reject) => {
    child.on("message", (finding) => resolve(finding as Finding)).on("error", reject);
    child.on("close", (code, signal) => {
      const ending = child.killed ? `${PROBE_TIMEOUT_MS / 1000} s without an answer` : (signal ?? `exit code ${code}`);
      const advice = name === "wasm" ? "" : " Set TREADLE_ENGINE=wasm to avoid it.";
      resolve({ works: false, reason: `Starting it ended the process (${ending}).${advice} ${errors}`.trim() });
    });
  });
}

function describe(name: EngineName, finding: Finding, chosen: Finding): string {
  if (!finding.works) return `cannot be used. ${finding.reason.replaceAll("\n", " ")}`;
  const works = `works on the ${finding.device.toUpperCase()}, version ${finding.version}`;
  if (!chosen.works) return works;
  if (chosen.name === name) return `${works}; chosen`;
  if (name !== "tfjs-node" && process.env.TREADLE_ENGINE?.trim().toLowerCase() === chosen.name) {
    return `${works}; not chosen, since TREADLE_ENGINE is ${chosen.name}`;
  }
  return `${works}; not chosen, since ${name === "tfjs-node" ? "it must be asked for by name" : "native is faster"}`;
}

/** `treadle doctor`: says which engine, library and device would be used, and why the others would not. */
export const doctorCommand: CommandModule<object, DoctorArguments> = {
  command: "doctor",
  describe: "Show which engine, library and device would be used, and why the others would not",
  builder: {
    json: { type: "boolean", describe: "Print the findings as JSON" },
    probe: { choices: ["auto", ...ENGINES], hidden: true },
  },
  async handler({ json, probe: probed }) {
    if (probed) {
      const finding = await tryEngine(probed);
      process.send?.(finding, () => process.disconnect?.());
      return;
    }
    const pending = Promise.all((["auto", ...ENGINES] as const).map(probe));
    const library = (await import("treadle")).findLibrary() ?? null;
    const [chosen, ...findings] = await pending;
    if (!chosen.works) process.exitCode = 1;
    if (json) {
      const engines = Object.fromEntries(ENGINES.map((name, index) => [name, findings[index]]));
      console.log(JSON.stringify({ chosen, library, engines }, null, 2));
      return;
    }
    const noGpu = chosen.works && chosen.name === "wasm" ? "wasm never uses a GPU" : "this libtensorflow finds no GPU";
    const device = chosen.works && chosen.device === "cpu" ? `cpu (${noGpu}; see \`treadle setup --gpu\`)` : "gpu";
    const rows = [
      ["Engine", chosen.works ? chosen.name : `none. ${chosen.reason}`],
      ["Device", chosen.works ? device : "none"],
      ["Library", library ? `${library.path} (from ${library.source})` : "no libtensorflow found"],
      ["System", `Node ${process.versions.node}, ${process.platform} ${process.arch}, ${availableParallelism()} cores`],
      [],
      ...ENGINES.map((name, index) => [name, describe(name, findings[index], chosen)]),
    ];
    for (const [label = "", text = ""] of rows) console.log(`${label.padEnd(11)}${text}`.trimEnd());
  },
};
