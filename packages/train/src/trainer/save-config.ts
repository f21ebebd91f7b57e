import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isPlainObject } from "@treadle/core/internal";

/** A longer list is data rather than a setting. */
const MAX_LIST = 1000;

/** Writes `config.json`. What JSON cannot hold, such as a model or a function, is named in square brackets. */
export function saveConfig(runDir: string, config: Record<string, unknown>): void {
  const file = join(runDir, "config.json");
  // 1e999 is valid JSON that reads as infinity, so the file can start the run again.
  const text = JSON.stringify(toJson(config, 0), null, 2).replace(/"\\u0000(-?1e999)"/g, "$1");
  writeFileSync(`${file}.tmp`, `${text}\n`);
  renameSync(`${file}.tmp`, file);
}

/** Stands in for a list of samples, or a hook written as an object. */
export function placeholder(name: string): string {
  return `[${name}]`;
}

function toJson(value: unknown, depth: number): unknown {
  if (value instanceof RegExp) return { pattern: value.source, flags: value.flags };
  if (value instanceof URL) return value.href;
  if (typeof value === "function") return placeholder(value.name || "function");
  if (value === Infinity || value === -Infinity) return `\0${Math.sign(value)}e999`;
  if (typeof value === "bigint" || Number.isNaN(value)) return String(value);
  if (typeof value !== "object" || value === null) return value;
  if (depth < 32 && Array.isArray(value) && value.length <= MAX_LIST)
    return value.map((item) => toJson(item, depth + 1));
  if (depth >= 32 || !isPlainObject(value)) return placeholder(value.constructor?.name ?? "object");
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, toJson(inner, depth + 1)]));
}
