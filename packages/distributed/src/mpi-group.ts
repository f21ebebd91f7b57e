import { hostname } from "node:os";
import { deserialize, serialize } from "node:v8";
import type { NumericArray, ProcessGroup } from "./group.js";
import type { Handle, Mpi } from "./mpi-library.js";
import type { Session } from "./session.js";

// MPI counts in 32 bits, and the scratch memory of a reduction is as large as one piece.
const PIECE_BYTES = 2 ** 26;
/** Up to this size over all ranks, one round in which everyone gets everything beats two smaller rounds. */
const ONE_ROUND_BYTES = 2 ** 15;

/** A process group on MPI's non-blocking collectives, which leave the waiting, and so the time-out, to us. */
export class MpiGroup implements ProcessGroup {
  readonly rank: number;
  readonly worldSize: number;
  readonly localRank: number;
  readonly #session: Session;
  readonly #mpi: Mpi;
  #scratch = new Uint8Array(ONE_ROUND_BYTES);
  /** MPI is given addresses, which do not keep an array from being collected. */
  readonly #inUse: ArrayBufferView[] = [];

  constructor(session: Session, localRank: number | undefined) {
    this.#session = session;
    this.#mpi = session.mpi;
    this.rank = session.rank;
    this.worldSize = session.worldSize;
    const before = this.allGather(hostname()).slice(0, this.rank);
    this.localRank = localRank ?? before.filter((host) => host === hostname()).length;
  }

  barrier(): void {
    this.#run("barrier", (mpi, request) => mpi.Ibarrier(mpi.world, request));
  }

  broadcast(values: NumericArray, root = 0): void {
    if (!Number.isInteger(root) || root < 0 || root >= this.worldSize) {
      throw new RangeError(`broadcast: expected a root from 0 to ${this.worldSize - 1}; got ${root}.`);
    }
    for (const piece of piecesOf(values, "broadcast")) {
      this.#run("broadcast", (mpi, request) =>
        mpi.Ibcast(this.#at(piece), piece.length, mpi.byte, root, mpi.world, request),
      );
    }
  }

  /**
   * MPI's own all-reduce may add in another order on each rank. Here the ranks' values are always combined from the
   * first rank to the last, so the result has the same bits on every rank, with either library, at any length.
   */
  allReduce(values: Float32Array | Float64Array | Int32Array, op: "sum" | "max" | "min" = "sum"): void {
    const names = { Float32Array: "float32", Float64Array: "float64", Int32Array: "int32" } as const;
    const type = names[values?.[Symbol.toStringTag]];
    if (!type) throw new TypeError("allReduce: expected a Float32Array, a Float64Array or an Int32Array.");
    if (!["sum", "max", "min"].includes(op)) throw new TypeError(`allReduce: expected sum, max or min; got ${op}.`);
    const reduction = { type: this.#mpi[type], op: this.#mpi[op], width: values.BYTES_PER_ELEMENT };
    for (const piece of piecesOf(values, "allReduce")) {
      if (piece.length * this.worldSize <= ONE_ROUND_BYTES) this.#reduceWhole(piece, reduction);
      else this.#reduceBySlices(piece, reduction);
    }
  }

  allGather<T>(value: T): T[] {
    const own = serialize(value);
    const sizes = new Int32Array(this.worldSize);
    sizes[this.rank] = own.length;
    this.#run("allGather", (mpi, request) =>
      mpi.Iallgather(mpi.inPlace, 0, mpi.int32, this.#at(sizes), 1, mpi.int32, mpi.world, request),
    );
    const total = sizes.reduce((sum, size) => sum + size, 0);
    if (total >= 2 ** 31) throw new RangeError(`allGather: the values take ${total} bytes; the limit is 2 GiB.`);
    const all = new Uint8Array(total);
    const starts = startsOf(sizes);
    all.set(own, starts[this.rank]);
    this.#gatherSlices("allGather", all, sizes, starts);
    return Array.from(sizes, (size, rank) => deserialize(all.slice(starts[rank], starts[rank] + size)));
  }

  broadcastValue<T>(value: T, root = 0): T {
    const own = this.rank === root ? serialize(value) : undefined;
    const size = Float64Array.of(own?.length ?? 0);
    this.broadcast(size, root);
    const bytes = own ?? new Uint8Array(size[0]);
    this.broadcast(bytes, root);
    return own ? value : deserialize(bytes);
  }

  abort(exitCode: number): void {
    this.#session.abort(exitCode);
  }

  #reduceWhole(piece: Uint8Array, reduction: Reduction): void {
    const { length } = piece;
    this.#run("allReduce", (mpi, request) =>
      mpi.Iallgather(this.#at(piece), length, mpi.byte, this.#at(this.#scratch), length, mpi.byte, mpi.world, request),
    );
    this.#combineInto(piece, reduction);
  }

  /** Each rank collects one slice from everyone and combines it; then the slices are passed round. */
  #reduceBySlices(piece: Uint8Array, reduction: Reduction): void {
    const { rank, worldSize } = this;
    const count = piece.length / reduction.width;
    const edge = (at: number): number => Math.floor((count * at) / worldSize) * reduction.width;
    const sizes = Int32Array.from({ length: worldSize }, (_, at) => edge(at + 1) - edge(at));
    const starts = startsOf(sizes);
    const incoming = new Int32Array(worldSize).fill(sizes[rank]);
    if (this.#scratch.length < sizes[rank] * worldSize) this.#scratch = new Uint8Array(sizes[rank] * worldSize);
    this.#run("allReduce", (mpi, request) => {
      const from = [piece, sizes, starts].map((array) => this.#at(array));
      const to = [this.#scratch, incoming, startsOf(incoming)].map((array) => this.#at(array));
      mpi.Ialltoallv(...from, mpi.byte, ...to, mpi.byte, mpi.world, request);
    });
    this.#combineInto(piece.subarray(edge(rank), edge(rank + 1)), reduction);
    this.#gatherSlices("allReduce", piece, sizes, starts);
  }

  /** Combines the ranks' versions of `result`, which lie one after another in the scratch memory. */
  #combineInto(result: Uint8Array, { type, op, width }: Reduction): void {
    const { length } = result;
    if (length === 0) return;
    result.set(this.#scratch.subarray(0, length));
    const [from, to] = [this.#mpi.addressOf(this.#scratch), this.#mpi.addressOf(result)];
    for (let rank = 1; rank < this.worldSize; rank++) {
      this.#mpi.Reduce_local(from + BigInt(rank * length), to, length / width, type, op);
    }
  }

  #gatherSlices(name: string, all: Uint8Array, sizes: Int32Array, starts: Int32Array): void {
    this.#run(name, (mpi, request) => {
      const to = [all, sizes, starts].map((array) => this.#at(array));
      mpi.Iallgatherv(mpi.inPlace, 0, mpi.byte, ...to, mpi.byte, mpi.world, request);
    });
  }

  #at(array: ArrayBufferView): bigint {
    this.#inUse.push(array);
    return this.#mpi.addressOf(array);
  }

  #run(name: string, start: (mpi: Mpi, request: BigUint64Array) => void): void {
    this.#session.complete(name, (request) => start(this.#mpi, request));
    this.#inUse.length = 0;
  }
}

interface Reduction {
  type: Handle;
  op: Handle;
  /** Bytes in one element. */
  width: number;
}

function piecesOf(values: NumericArray, name: string): Uint8Array[] {
  if (!ArrayBuffer.isView(values)) throw new TypeError(`${name}: expected a typed array.`);
  const pieces: Uint8Array[] = [];
  for (let at = 0; at < values.byteLength; at += PIECE_BYTES) {
    pieces.push(new Uint8Array(values.buffer, values.byteOffset + at, Math.min(PIECE_BYTES, values.byteLength - at)));
  }
  return pieces;
}

function startsOf(sizes: Int32Array): Int32Array {
  const starts = new Int32Array(sizes.length);
  for (let rank = 1; rank < sizes.length; rank++) starts[rank] = starts[rank - 1] + sizes[rank - 1];
  return starts;
}
