import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

const script = fileURLToPath(new URL("train-process.mjs", import.meta.url));

/** Starts train-process.mjs, after the words of `wrapper` if there are any. */
export function startRun(options, wrapper: string[] = []) {
  // These processes live too briefly to earn back the cost of V8's optimizing compiler.
  const [program, ...args] = [...wrapper, process.execPath, "--no-opt", script, JSON.stringify(options)];
  const child = spawn(program, args);
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const ended = once(child, "close").then(([code, signal]) => ({ code, signal, output }));
  const printed = (pattern: RegExp, times = 1) =>
    new Promise((resolve) => {
      const check = () => (output.match(new RegExp(pattern, "gm"))?.length ?? 0) >= times && resolve(true);
      for (const stream of [child.stdout, child.stderr]) stream.on("data", check);
      ended.then(resolve);
      check();
    });
  return { child, ended, printed };
}

/** The JSON lines of a run, without what depends on the clock. */
export function loggedLines(runDir: string) {
  const lines = readFileSync(join(runDir, "metrics.jsonl"), "utf8").trim().split("\n");
  return lines.map((line) => JSON.parse(line, (key, value) => (key.startsWith("time") ? undefined : value)));
}
