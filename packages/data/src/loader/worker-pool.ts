import { Worker } from "node:worker_threads";
import { ConfigError } from "@treadle/core";
import { messageOf } from "@treadle/core/internal";
import type { LoadedBatch } from "./collate-share.js";
import type { Share } from "./read-share.js";
import { type Reply, type Request, receiveError, STARTED, type WorkerSpec } from "./worker-protocol.js";

interface Member {
  worker: Worker;
  pending: Map<number, { resolve(value: Reply["value"]): void; reject(error: Error): void }>;
}

// A thread cannot run the TypeScript source, so the source uses the built worker too.
const ENTRY = new URL(
  import.meta.url.endsWith(".ts") ? "../../../../dist/loader-worker.js" : "./loader-worker.js",
  import.meta.url,
);

/** The threads of one loader. They keep the process alive only while someone waits for them. */
export class WorkerPool {
  readonly #members: Member[];
  readonly #started: Promise<Reply["value"][]>;
  readonly #name: string;
  #nextId = 0;
  #waiting = 0;
  #failure: Error | undefined;

  constructor(spec: WorkerSpec, count: number) {
    this.#name = spec.plan.name;
    this.#members = Array.from({ length: count }, (_, index) => this.#start(spec, index));
    this.#started = Promise.all(this.#members.map((member) => this.#expect(member, STARTED)));
    this.#started.catch(() => undefined);
  }

  get size(): number {
    return this.#members.length;
  }

  /** Waits until every worker has made the dataset, and checks that it is as long as this thread's. */
  async ready(length: number | undefined): Promise<void> {
    const other = (await this.wait(this.#started)).filter((each) => each !== length);
    if (other.length === 0) return;
    throw new ConfigError(
      `${this.#name}: the dataset has ${length} samples here, but ${other[0]} in a worker. It must come out the same ` +
        "each time it is made: pass what it depends on as `options`, since workers do not see process.argv.",
    );
  }

  request(epoch: number, batch: number): Promise<LoadedBatch | Share | undefined> {
    if (this.#failure) return Promise.reject(this.#failure);
    const member = this.#members.reduce((least, each) => (each.pending.size < least.pending.size ? each : least));
    const request: Request = { id: this.#nextId++, epoch, batch };
    member.worker.postMessage(request);
    return this.#expect(member, request.id) as Promise<LoadedBatch | Share | undefined>;
  }

  /** Awaits an answer, keeping the process alive meanwhile. */
  async wait<T>(answer: Promise<T>): Promise<T> {
    if (this.#waiting++ === 0) for (const { worker } of this.#members) worker.ref();
    try {
      return await answer;
    } finally {
      if (--this.#waiting === 0) for (const { worker } of this.#members) worker.unref();
    }
  }

  async close(): Promise<void> {
    this.#fail(new Error(`${this.#name}: the loader is closed.`));
    await this.wait(Promise.all(this.#members.map(({ worker }) => worker.terminate())));
  }

  #start(spec: WorkerSpec, index: number): Member {
    // Started from a string, since a thread started from a file fails when Node was given --input-type.
    const worker = new Worker(`import(${JSON.stringify(ENTRY.href)})`, { eval: true, workerData: spec });
    const member: Member = { worker, pending: new Map() };
    const crashed = (how: string, cause?: unknown): void =>
      this.#fail(
        new Error(`${this.#name}: loader worker ${index} ${how}. Set workers to 0 to debug the dataset.`, { cause }),
      );
    worker.on("message", ({ id, value, error }: Reply) => {
      const waiter = member.pending.get(id);
      member.pending.delete(id);
      if (error) waiter?.reject(receiveError(error));
      else waiter?.resolve(value);
    });
    worker.on("error", (error) => crashed(`crashed: ${messageOf(error)}`, error));
    worker.on("messageerror", (error) => crashed(`sent a batch that could not be read: ${messageOf(error)}`, error));
    worker.on("exit", (code) => crashed(`ended unasked, with exit code ${code}`));
    worker.unref();
    return member;
  }

  #expect(member: Member, id: number): Promise<Reply["value"]> {
    return new Promise((resolve, reject) => member.pending.set(id, { resolve, reject }));
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    for (const { pending } of this.#members) {
      for (const waiter of pending.values()) waiter.reject(this.#failure);
      pending.clear();
    }
  }
}
