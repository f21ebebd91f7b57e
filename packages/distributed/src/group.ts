/** An array of numbers that can be sent between processes. */
export type NumericArray =
  Float32Array | Float64Array | Int32Array | Uint32Array | Int16Array | Uint16Array | Int8Array | Uint8Array;

/**
 * The processes of one job. Each method but `abort` is a collective: every rank must call it, in the same order and
 * with arrays of the same type and length, and it blocks until it is done. On one process each is the identity.
 */
export interface ProcessGroup {
  /** This process, from 0. */
  readonly rank: number;
  /** How many processes there are. */
  readonly worldSize: number;
  /** This process among those on its machine, from 0. */
  readonly localRank: number;
  /** Returns when every rank has called it. */
  barrier(): void;
  /** Overwrites `values` with those of rank `root` (default 0). */
  broadcast(values: NumericArray, root?: number): void;
  /** Overwrites `values` with their sum (the default), maximum or minimum over the ranks: the same bits on each. */
  allReduce(values: Float32Array | Float64Array | Int32Array, op?: "sum" | "max" | "min"): void;
  /** Every rank's `value`, in rank order. A value is anything that `structuredClone` takes. */
  allGather<T>(value: T): T[];
  /** The `value` of rank `root` (default 0). */
  broadcastValue<T>(value: T, root?: number): T;
  /** Ends every rank now, with this exit code. On one process it does nothing. */
  abort(exitCode: number): void;
}

/** The group of a process that runs alone. */
export const singleProcess: ProcessGroup = {
  rank: 0,
  worldSize: 1,
  localRank: 0,
  barrier() {},
  broadcast() {},
  allReduce() {},
  allGather: (value) => [value],
  broadcastValue: (value) => value,
  abort() {},
};
