import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished, vi } from "vitest";

const script = fileURLToPath(new URL("train-process.mjs", import.meta.url));

/** Starts train-process.mjs, after the words of `wrapper` if there are any. */
export function startRun(options, wrapper: string[] = []) {
  const [program, ...args] = [...wrapper, process.execPath, script, JSON.stringify(options)];
  const child = spawn(program, args);
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const ended = once(child, "close").then(([code, signal]) => ({ code, signal, output }));
  const printed = (pattern: RegExp, times = 1) =>
    vi.waitUntil(() => (output.match(new RegExp(pattern, "gm"))?.length ?? 0) >= times || child.exitCode !== null, {
      timeout: 300_000,
      interval: 2,
    });
  return { child, ended, printed };
}

/** The JSON lines of a run, without what depends on the clock. */
export function loggedLines(runDir: string) {
  const lines = readFileSync(join(runDir, "metrics.jsonl"), "utf8").trim().split("\n");
  return lines.map((line) => JSON.parse(line, (key, value) => (key.startsWith("time") ? undefined : value)));
}
