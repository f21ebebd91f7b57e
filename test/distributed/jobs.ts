import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { findProgram } from "../support/needs.js";

const cli = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
export const script = (name: string): string => fileURLToPath(new URL(`scripts/${name}`, import.meta.url));

export const LAUNCHERS = [
  { name: "Open MPI", mpirun: findProgram("mpirun.openmpi") },
  { name: "MPICH", mpirun: findProgram("mpirun.mpich") },
];

/** Starts a command. Every process that descends from it can be found by a mark in its environment. */
export function start(command: string[], env: Record<string, string> = {}) {
  const mark = `job-${process.pid}-${Math.random()}`;
  const child = spawn(command[0], command.slice(1), {
    env: { ...process.env, TREADLE_THREADS: "1", ...env, TREADLE_TEST_JOB: mark },
    stdio: ["ignore", "pipe", "pipe"],
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  const survivors = (): number[] =>
    readdirSync("/proc")
      .map(Number)
      .filter((pid) => pid && environmentOf(pid).includes(mark));
  onTestFinished(() => {
    for (const pid of survivors()) process.kill(pid, "SIGKILL");
  });
  const ended = once(child, "close").then(async ([code]) => {
    const endedAt = Date.now();
    await expect.poll(survivors, { timeout: 10_000, message: "orphans" }).toEqual([]);
    const found = /^RESULT (.*)$/m.exec(output);
    return { code, output, endedAt, result: found && JSON.parse(found[1]) };
  });
  const printed = (text: string) => expect.poll(() => output, { timeout: 100_000 }).toContain(text);
  return { child, ended, printed };
}

function environmentOf(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/environ`, "latin1");
  } catch {
    return "";
  }
}

/** The command for `treadle launch`, or for plain Node when there is one process. */
export function launchCommand(mpirun: string | undefined, procs: number, ...rest: string[]): string[] {
  if (procs === 1) return [process.execPath, ...rest];
  return [process.execPath, cli, "launch", "--procs", String(procs), "--mpirun", String(mpirun), ...rest];
}

/** Runs a command that must succeed. */
export async function succeed(command: string[], env?: Record<string, string>) {
  const job = await start(command, env).ended;
  expect(job.code, job.output).toBe(0);
  return job;
}

export function largestGap(one: number[], other: number[]): number {
  expect(one).toHaveLength(other.length);
  return Math.max(...one.map((value, at) => Math.abs(value - other[at])));
}
