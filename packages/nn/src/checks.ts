import { tf } from "@treadle/engine";

export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

export function showShape(shape: readonly (number | string)[]): string {
  return `[${shape.join(", ")}]`;
}

/** A short rendering of any value, for the "what came" part of an error. */
export function show(value: unknown): string {
  if (value === undefined) return "nothing";
  if (value instanceof tf.Tensor) return `a tensor of ${value.dtype} ${showShape(value.shape)}`;
  if (typeof value === "string") return JSON.stringify(value.slice(0, 60));
  if (typeof value === "function") return "a function";
  if (value instanceof Promise) return "a promise (await it first)";
  if (Array.isArray(value)) {
    const short = value.length <= 4 && value.every((item) => typeof item === "number");
    return short ? showShape(value) : `a list of ${value.length}`;
  }
  if (typeof value !== "object" || value === null) return String(value);
  return isRecord(value) ? "an object" : `an instance of ${value.constructor?.name ?? "a class"}`;
}

/** Throws "where: expected ...; got ..." unless `ok`. */
export function check(ok: unknown, where: string, expected: string, got: unknown, wayOut?: string): asserts ok {
  if (!ok) throw new Error(`${where}: expected ${expected}; got ${show(got)}.${wayOut ? ` ${wayOut}` : ""}`);
}

/** Refuses options that nothing would read, such as PyTorch's spelling `padding_idx`. */
export function checkOptions(where: string, options: unknown, known: readonly string[]): void {
  const names = (): string => known.join(", ");
  if (!isRecord(options)) check(false, where, `an object of options (${names()})`, options);
  for (const key of Object.keys(options)) {
    if (!known.includes(key)) throw new Error(`${where}: unknown option "${key}". The options are ${names()}.`);
  }
}

export function checkCount(where: string, value: number, least = 1): number {
  check(Number.isInteger(value) && value >= least, where, `a whole number of at least ${least}`, value);
  return value;
}

export function checkFraction(where: string, value: number): number {
  check(typeof value === "number" && value >= 0 && value <= 1, where, "a number from 0 to 1", value);
  return value;
}

export function checkNonNegative(where: string, value: number): number {
  check(Number.isFinite(value) && value >= 0, where, "a number of at least 0", value);
  return value;
}

/** Checks a layer's input: float32, of a rank within `ranks`, with `channels` on the last axis. */
export function checkInput(
  layer: object | string,
  x: tf.Tensor,
  leading: string,
  channels: number,
  [least, most]: readonly [number, number] = [1, Infinity],
): void {
  if (!(x instanceof tf.Tensor && x.rank >= least && x.rank <= most && x.shape[x.rank - 1] === channels)) {
    const moved = x instanceof tf.Tensor && x.rank > 2 && x.shape[1] === channels;
    const order = moved ? showShape([0, ...x.shape.slice(2).map((_, axis) => axis + 2), 1]) : undefined;
    const wayOut = `The layout is channels-last${order ? `: try tf.transpose(x, ${order})` : ""}.`;
    check(false, `${layer}`, `an input of shape [${leading}, ${channels}]`, x, wayOut);
  }
  if (x.dtype !== "float32") check(false, `${layer}`, "a float32 input", x, 'Use tf.cast(x, "float32").');
}
