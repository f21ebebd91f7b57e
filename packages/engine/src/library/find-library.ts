/** A copy of libtensorflow, and where it came from. */
export interface Library {
  path: string;
  source: "TREADLE_LIBTENSORFLOW" | "cache" | "tfjs-node" | "system";
}

/** The first copy of libtensorflow on this machine. It loads nothing. */
export function findLibrary(): Library | undefined {
  const path = process.env.TREADLE_LIBTENSORFLOW;
  return path ? { path, source: "TREADLE_LIBTENSORFLOW" } : undefined;
}
