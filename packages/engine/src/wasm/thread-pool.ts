import { Worker } from "node:worker_threads";

/** A kernel does the tasks from `begin` up to `end`. No two tasks write to the same word. */
type Kernel = (begin: number, end: number, ...args: number[]) => void;

const UNCLAIMED = 0;
const UNFINISHED = 1;
const FAILED = 2;
const GROWTHS = 3;
/** Roughly the words that a kernel touches in the time it takes to hand work to another thread. */
const MIN_WORK_PER_SHARE = 32_768;
const SHARES_PER_THREAD = 8;
/** A step runs many short kernels, and waking a thread takes longer than the pause between two of them. */
const SPINS = 20_000;

// A job is read only after a share of it is claimed, and cannot end before that share does: no thread sees a stale one.
const WORKER_SOURCE = `
const { module, heap, control, job } = require("node:worker_threads").workerData;
const kernels = Object.values(new WebAssembly.Instance(module, { env: { heap } }).exports);
for (let idle = 0, growths = 0; ; ) {
  const share = Atomics.load(control, ${UNCLAIMED}) - 1;
  if (share < 0) {
    if (++idle > ${SPINS}) Atomics.wait(control, ${UNCLAIMED}, 0);
  } else if (Atomics.compareExchange(control, ${UNCLAIMED}, share + 1, share) === share + 1) {
    idle = 0;
    try {
      // Where bounds are checked in software, a thread learns the heap's new size only by asking.
      if (growths !== control[${GROWTHS}]) heap.grow(0);
      growths = control[${GROWTHS}];
      const [kernel, tasks, size, ...args] = job;
      kernels[kernel](share * size, Math.min(tasks, (share + 1) * size), ...args);
    } catch {
      Atomics.store(control, ${FAILED}, 1);
    }
    if (Atomics.sub(control, ${UNFINISHED}, 1) === 1) Atomics.notify(control, ${UNFINISHED});
  }
}`;

/**
 * Runs compiled kernels on this thread and on workers. How tasks are shared out changes no arithmetic, so results
 * are the same to the bit with any number of threads.
 */
export class ThreadPool {
  private readonly kernels: Map<string, { index: number; run: Kernel }>;
  private readonly control = new Int32Array(new SharedArrayBuffer(4 * 4));
  private readonly job = new Float64Array(new SharedArrayBuffer(8 * 24));
  private readonly workers: Worker[] = [];
  private heapBytes = 0;
  private threads = 1;

  constructor(
    private readonly module: WebAssembly.Module,
    private readonly heap: WebAssembly.Memory,
  ) {
    const { exports } = new WebAssembly.Instance(module, { env: { heap } });
    this.kernels = new Map(Object.entries(exports).map(([name, run], index) => [name, { index, run: run as Kernel }]));
  }

  /** `threads` counts this one. Workers start with the first job that is worth sharing. */
  async resize(threads: number): Promise<void> {
    this.threads = threads;
    await Promise.all(this.workers.splice(threads - 1).map((worker) => worker.terminate()));
  }

  /** Runs `tasks` tasks of the kernel `name`, which together touch about `work` words, and waits for them. */
  run(name: string, tasks: number, work: number, args: readonly number[]): void {
    const { index, run } = this.kernels.get(name) as { index: number; run: Kernel };
    const wanted = Math.min(tasks, Math.floor(work / MIN_WORK_PER_SHARE), this.threads * SHARES_PER_THREAD);
    if (wanted < 2 || this.threads === 1) {
      run(0, tasks, ...args);
      return;
    }
    while (this.workers.length < this.threads - 1) this.startWorker();
    const { control, job } = this;
    const size = Math.ceil(tasks / wanted);
    const shares = Math.ceil(tasks / size);
    if (this.heapBytes !== this.heap.buffer.byteLength) control[GROWTHS]++;
    this.heapBytes = this.heap.buffer.byteLength;
    job.set([index, tasks, size, ...args]);
    Atomics.store(control, UNFINISHED, shares);
    Atomics.store(control, UNCLAIMED, shares);
    Atomics.notify(control, UNCLAIMED, shares - 1);
    for (let left = shares; left > 0; left = Atomics.load(control, UNCLAIMED)) {
      if (Atomics.compareExchange(control, UNCLAIMED, left, left - 1) !== left) continue;
      try {
        run((left - 1) * size, Math.min(tasks, left * size), ...args);
      } catch {
        Atomics.store(control, FAILED, 1);
      }
      Atomics.sub(control, UNFINISHED, 1);
    }
    this.waitForWorkers();
    if (Atomics.exchange(control, FAILED, 0)) throw new Error(`The WASM kernel ${name} reached outside the heap.`);
  }

  private waitForWorkers(): void {
    for (let spins = 0; ; spins++) {
      const left = Atomics.load(this.control, UNFINISHED);
      if (left === 0) return;
      if (spins > SPINS) Atomics.wait(this.control, UNFINISHED, left);
    }
  }

  private startWorker(): void {
    const { module, heap, control, job } = this;
    // Neither this process's flags nor its NODE_OPTIONS (loaders, --input-type) suit the worker's plain script.
    const options = { eval: true, execArgv: [], env: {}, workerData: { module, heap, control, job } };
    const worker = new Worker(WORKER_SOURCE, options);
    worker.on("error", ({ message }) => process.emitWarning(`A thread of the wasm engine failed to start: ${message}`));
    worker.unref();
    this.workers.push(worker);
  }
}
