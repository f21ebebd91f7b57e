import { Worker } from "node:worker_threads";

const WATCHDOG = `
  const { done, limitMs, message } = process.getBuiltinModule("node:worker_threads").workerData;
  if (Atomics.wait(done, 0, 0, limitMs) === "timed-out") {
    process.getBuiltinModule("node:fs").writeSync(2, message + "\\n");
    process.kill(process.pid, "SIGKILL");
  }`;

/** Makes a blocking call that cannot be interrupted. Past the limit, another thread prints why and kills the process. */
export function withDeadline(limitMs: number, message: string, call: () => void): void {
  const done = new Int32Array(new SharedArrayBuffer(4));
  new Worker(WATCHDOG, { eval: true, execArgv: [], workerData: { done, limitMs, message } }).unref();
  try {
    call();
  } finally {
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }
}
