import { once } from "node:events";
import { Worker } from "node:worker_threads";

// `getBuiltinModule` works whether the thread reads this as a script or as a module.
const PUT_FILE = `
const fs = process.getBuiltinModule("node:fs");
const { parentPort, workerData } = process.getBuiltinModule("node:worker_threads");
const { url, path, headers, timeoutMs } = workerData;
const { request } = process.getBuiltinModule(url.startsWith("https:") ? "node:https" : "node:http");
const fd = fs.openSync(path);
const options = { method: "PUT", headers: { ...headers, "content-length": fs.fstatSync(fd).size }, timeout: timeoutMs };
const sending = request(url, options, async (response) => {
  let text = "";
  for await (const chunk of response.setEncoding("utf8")) text = (text + chunk).slice(0, 10000);
  parentPort.postMessage({ status: response.statusCode, text });
});
sending.on("timeout", () => sending.destroy(new Error("no answer in " + timeoutMs / 1000 + " s")));
fs.createReadStream(path, { fd, highWaterMark: 1 << 20 }).pipe(sending);`;

export interface PutFileOptions {
  url: string;
  path: string;
  headers: Record<string, string>;
  /** How long the server may stay silent. */
  timeoutMs: number;
  signal?: AbortSignal;
}

/** Uploads a file from a thread of its own. On the training thread, it would move one socket buffer for each step. */
export async function putFile({ signal, ...workerData }: PutFileOptions): Promise<{ status: number; text: string }> {
  const worker = new Worker(PUT_FILE, { eval: true, execArgv: [], workerData });
  try {
    const [answer] = await once(worker, "message", { signal });
    return answer;
  } finally {
    // The connection may still fail after the answer or the abort.
    await worker.on("error", () => {}).terminate();
  }
}
