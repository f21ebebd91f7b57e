import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { type LaunchOptions, mpirunCommand } from "./mpirun-command.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"] as const;

/** Runs a script on several processes under MPI, and gives the job's exit code. */
export async function launch(options: LaunchOptions): Promise<number> {
  const { program, isOpenMpi, parameters, env } = mpirunCommand(options);
  // In a session of its own, mpirun does not see the terminal's Ctrl-C, on which it would kill the ranks unsaved.
  const input = process.stdin.isTTY ? "ignore" : "inherit";
  const mpirun = spawn(program, parameters, { env, detached: true, stdio: [input, "inherit", "inherit"] });
  const endAtOnce = isOpenMpi ? "SIGTERM" : "SIGKILL";
  // If this process is killed, the pipe closes with no line in it, and the job is ended too.
  const guardArguments = ["-c", 'read line || kill -s "$1" "$2"', "guard", endAtOnce.slice(3), String(mpirun.pid)];
  const guard = spawn("sh", guardArguments, { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  guard.stdin.on("error", () => undefined);

  let first: { signal: NodeJS.Signals; at: number } | undefined;
  const passOn = (signal: NodeJS.Signals): void => {
    if (!first) {
      first = { signal, at: performance.now() };
      if (signal === "SIGUSR1") mpirun.kill(signal);
      else mpirun.kill(isOpenMpi ? "SIGUSR2" : "SIGTERM");
    } else if (signal === "SIGINT" && performance.now() - first.at > 100) {
      // One Ctrl-C can arrive twice: from the terminal, and passed on by npm.
      mpirun.kill(endAtOnce);
    }
  };
  for (const signal of SIGNALS) process.on(signal, passOn);
  try {
    const [code, signal] = (await once(mpirun, "exit")) as [number | null, NodeJS.Signals];
    if (first && code !== 1) return 128 + constants.signals[first.signal];
    return code ?? 128 + constants.signals[signal];
  } finally {
    for (const signal of SIGNALS) process.off(signal, passOn);
    guard.stdin.end("done\n");
  }
}
