import { writeSync } from "node:fs";
import { constants } from "node:os";
import { inspect } from "node:util";
import type { Mpi } from "./mpi-library.js";
import { withDeadline } from "./with-deadline.js";

// Ranks tell each other these, beside the collectives, as [kind, rank, collectives done, exit code].
const ENDING = 1;
const PRESENT = 2;
const NOTICE_TAG = 7;

/** How long a wait polls without sleeping. Waking costs about as much as a small collective. */
const SPIN_MS = 1;
const ROLL_CALL_MS = 1000;
/** How long a rank that exits with a failure lets the others end by themselves. */
const FAILURE_GRACE_MS = 3000;
const QUIET_MS = 150;
const FINALIZE_MS = 30_000;
const SIGNAL_CODES = (["SIGINT", "SIGTERM", "SIGUSR1"] as const).map((name) => 128 + constants.signals[name]);

const sleeper = new Int32Array(new SharedArrayBuffer(4));

/** The life of a rank within its job: waiting for the others, noticing that one has gone or hangs, and ending. */
export class Session {
  readonly #request = new BigUint64Array(new ArrayBuffer(8));
  readonly #flag = new Int32Array(new ArrayBuffer(4));
  readonly #ended = new Map<number, { collectives: number; exitCode: number }>();
  readonly #present = new Set<number>();
  /** MPI reads a notice after the call that sends it has returned. */
  readonly #sent: Float64Array[] = [];
  #collectives = 0;
  #over = false;

  constructor(
    readonly mpi: Mpi,
    readonly rank: number,
    readonly worldSize: number,
    private readonly timeoutMs: number,
  ) {
    let uncaught: { error: unknown } | undefined;
    process.on("uncaughtExceptionMonitor", (error) => {
      const handled = process.listenerCount("uncaughtException") > 0 || process.hasUncaughtExceptionCaptureCallback();
      if (!handled) uncaught = { error };
    });
    process.on("exit", (exitCode) => {
      // Node would print the error only after this handler, which does not return.
      if (uncaught) this.fail(inspect(uncaught.error), exitCode || 1);
      else this.#end(exitCode);
    });
  }

  /** Starts a non-blocking collective and waits for it, asleep for the most part. */
  complete(name: string, start: (request: BigUint64Array) => void): void {
    if (this.#over) throw new Error(`${name} was called after this rank had left its job.`);
    this.#collectives++;
    this.#wait(name, start);
  }

  #wait(name: string, start: (request: BigUint64Array) => void): void {
    const { mpi } = this;
    const began = performance.now();
    start(this.#request);
    for (let nextLook = 50; ; ) {
      // Each test also moves data along, a piece at a time.
      for (let tries = 0; tries < 4; tries++) {
        mpi.Test(this.#request, this.#flag, mpi.ignoreStatus);
        if (this.#flag[0]) return;
      }
      const waited = performance.now() - began;
      if (waited < SPIN_MS) mpi.yieldCore();
      else sleep(Math.min(2, waited / 100));
      if (waited < nextLook) continue;
      nextLook = waited + 50;
      this.#lookForTrouble(name, waited);
    }
  }

  /** Prints why, and ends every rank. */
  fail(reason: string, exitCode = 1): never {
    try {
      writeSync(2, `[rank ${this.rank}] ${reason}\n`);
    } catch {
      // With nowhere to print, the job must end all the same.
    }
    return this.abort(exitCode);
  }

  abort(exitCode: number): never {
    this.#over = true;
    // The launcher drops output that it has not passed on yet.
    sleep(200);
    this.mpi.Abort(this.mpi.world, exitCode);
    return process.exit(exitCode);
  }

  #lookForTrouble(name: string, waited: number): void {
    this.#readNotices();
    for (const [rank, { collectives, exitCode }] of this.#ended) {
      if (this.#over || collectives >= this.#collectives) continue;
      const hint = exitCode === 0 ? " Every rank must make the same calls to the trainer and the process group." : "";
      this.fail(
        `Rank ${rank} ended with exit code ${exitCode} while this one waited in ${name}.${hint}`,
        exitCode || 1,
      );
    }
    if (waited < this.timeoutMs && this.#present.size === 0) return;
    // Whoever is waiting too answers the roll call; the rest are the ones that hang.
    const called = this.#present.size === 0;
    this.#tellAll(PRESENT, 0);
    for (const until = performance.now() + ROLL_CALL_MS * (called ? 1 : 3); performance.now() < until; sleep(5)) {
      this.#readNotices();
    }
    const silent = this.#others().filter((rank) => !this.#present.has(rank) && !this.#ended.has(rank));
    const cause =
      silent.length > 0
        ? `no answer from rank ${silent.join(", ")}`
        : "every rank is waiting, so they have not all made the same calls";
    this.fail(
      `Timed out after ${this.timeoutMs / 1000} s in ${name}: ${cause}. ` +
        "If a rank may take that long, raise TREADLE_TIMEOUT_SECONDS.",
    );
  }

  #end(exitCode: number): void {
    if (this.#over) return;
    this.#over = true;
    this.#tellAll(ENDING, exitCode);
    // After a clean end, another rank may have any amount of work of its own left; after a signal, a save.
    let patience = SIGNAL_CODES.includes(exitCode) ? this.timeoutMs : FAILURE_GRACE_MS;
    if (exitCode === 0) patience = Number.POSITIVE_INFINITY;
    const began = performance.now();
    for (this.#readNotices(); this.#ended.size < this.worldSize - 1; this.#readNotices()) {
      const waited = performance.now() - began;
      if (waited > patience) this.fail(`Ended with exit code ${exitCode}, so the other ranks are stopped.`, exitCode);
      sleep(Math.min(20, 0.1 + waited / 20));
    }
    this.#wait("the job's end", (request) => this.mpi.Ibarrier(this.mpi.world, request));
    // MPICH on UCX's TCP hangs in MPI_Finalize if one rank gets there while another is still polling.
    sleep(QUIET_MS);
    const message = `[rank ${this.rank}] The script has ended, but MPI did not shut down within ${FINALIZE_MS / 1000} s.`;
    withDeadline(FINALIZE_MS, message, () => this.mpi.Finalize());
  }

  #others(): number[] {
    return [...Array(this.worldSize).keys()].filter((rank) => rank !== this.rank);
  }

  #tellAll(kind: number, exitCode: number): void {
    const { mpi } = this;
    const notice = Float64Array.of(kind, this.rank, this.#collectives, exitCode);
    this.#sent.push(notice);
    for (const rank of this.#others()) {
      const request = new BigUint64Array(1);
      mpi.Isend(mpi.addressOf(notice), notice.length, mpi.float64, rank, NOTICE_TAG, mpi.world, request);
      mpi.Request_free(request);
    }
  }

  #readNotices(): void {
    const { mpi } = this;
    for (;;) {
      mpi.Iprobe(mpi.anySource, NOTICE_TAG, mpi.world, this.#flag, mpi.ignoreStatus);
      if (!this.#flag[0]) return;
      const notice = new Float64Array(4);
      mpi.Recv(notice, notice.length, mpi.float64, mpi.anySource, NOTICE_TAG, mpi.world, mpi.ignoreStatus);
      const [kind, rank, collectives, exitCode] = notice;
      if (kind === ENDING) this.#ended.set(rank, { collectives, exitCode });
      else this.#present.add(rank);
    }
  }
}

function sleep(ms: number): void {
  Atomics.wait(sleeper, 0, 0, ms);
}
