import { around } from "./around.js";

/** The streams to silence. Each is left alone by default. */
export interface SuppressOptions {
  stdout?: boolean;
  stderr?: boolean;
}

// Counted, since async blocks may overlap and end in any order.
const silenced = new Map<NodeJS.WriteStream, { blocks: number; write: NodeJS.WriteStream["write"] }>();

/**
 * Silences `process.stdout`, `process.stderr` or both, and so `console`, while `block` runs (sync or async), and always
 * restores them. What native code or a child process writes straight to the descriptor still shows.
 */
export function suppress<Result>({ stdout = false, stderr = false }: SuppressOptions, block: () => Result): Result {
  const restores = [...(stdout ? [process.stdout] : []), ...(stderr ? [process.stderr] : [])].map(silence);
  return around(block, () => {
    for (const restore of restores) restore();
  });
}

function silence(stream: NodeJS.WriteStream): () => void {
  const entry = silenced.get(stream) ?? { blocks: 0, write: stream.write };
  silenced.set(stream, entry);
  entry.blocks++;
  stream.write = (...parts: unknown[]): boolean => {
    const done = parts.at(-1);
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
  return () => {
    if (--entry.blocks > 0) return;
    stream.write = entry.write;
    silenced.delete(stream);
  };
}
