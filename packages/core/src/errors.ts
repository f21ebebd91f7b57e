import { distance } from "fastest-levenshtein";

/** Something that the user gave is wrong. The message says where, what was expected, what came and the way out. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}

/** A hook threw. What it threw is the `cause`. */
export class HookError extends Error {
  override readonly name = "HookError";

  constructor(
    readonly hook: string,
    readonly phase: string,
    cause: unknown,
  ) {
    super(`Hook "${hook}" failed in ${phase}: ${messageOf(cause)}`, { cause });
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** ` Did you mean "x"?` for the name nearest to `given`, or nothing when none is near. */
export function didYouMean(given: string, known: Iterable<string>): string {
  const plain = (name: string): string => name.slice(0, 100).toLowerCase().replace(/[_-]/g, "");
  const typed = plain(given);
  let nearest: string | undefined;
  let least = Math.max(2, typed.length / 2) + 1;
  for (const name of known) {
    const edits = distance(typed, plain(name));
    if (edits < least) [nearest, least] = [name, edits];
  }
  return nearest === undefined ? "" : ` Did you mean "${nearest}"?`;
}

/** A short rendering of any value, for the "what came" part of an error. */
export function describeValue(value: unknown): string {
  if (value === undefined) return "nothing";
  if (typeof value === "string") return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === "function") return "a function";
  if (Array.isArray(value)) return `a list of ${value.length}`;
  if (typeof value !== "object" || value === null) return String(value);
  return isPlainObject(value) ? "an object" : `an instance of ${value.constructor?.name ?? "a class"}`;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
