import { z } from "@treadle/core";
import type { CheckpointChoice } from "./choose-checkpoint.js";
import { checkpointChoice } from "./read-checkpoint.js";

/**
 * A whole path or its leading parts ("head" matches `head.weight`, not `head2.weight`), or a regular expression, which
 * a config file writes as `{ pattern }`.
 */
export type PathPattern = string | RegExp | { pattern: string; flags?: string };

/** Where weights come from, and how their names map to the model's paths. Names change in the order listed here. */
export interface WeightSourceOptions {
  /** A safetensors file, a run folder, or an http(s) URL. */
  from: string;
  /** For a run folder, which of its checkpoints. Default "newest". */
  checkpoint?: CheckpointChoice;
  /** The SHA-256 of a URL's or a file's bytes, or its first 8 or more hex digits. */
  sha256?: string;
  /** Take the Ema hook's averages from a checkpoint, in place of the raw weights. */
  ema?: boolean;
  /** Removed from the names that have it. */
  stripPrefix?: string;
  /** Old prefixes to new ones; the longest match wins. A function gives each name's new one, or undefined to drop it. */
  rename?: Record<string, string> | ((name: string) => string | undefined);
  addPrefix?: string;
  /** Load only these children, each in full. `true` means every direct child for which the source has a weight. */
  children?: true | readonly string[];
  /** Paths not to load. They do not count as missing or unexpected. */
  drop?: readonly PathPattern[];
  /** Paths not to load when their shape differs from the model's; `true` for all. Any other mismatch is an error. */
  dropMismatched?: boolean | readonly PathPattern[];
  /** Default: "treadle" for files marked as Treadle's, TensorFlow's or Flax's, and "pytorch" for every other. */
  layout?: "treadle" | "pytorch";
  /** Plain variables that are a linear or a convolution kernel, to convert from PyTorch. Layers say so themselves. */
  transpose?: readonly PathPattern[];
  /** Refuse missing and unexpected paths. Default true. */
  strict?: boolean;
}

/** A path or a URL, alone or with options. */
export type WeightSource = string | WeightSourceOptions;

const toRegExp = (given: Exclude<PathPattern, string>): RegExp =>
  given instanceof RegExp ? given : new RegExp(given.pattern, given.flags);

const writtenRegExp = z.strictObject({ pattern: z.string(), flags: z.string().optional() }).refine((given) => {
  try {
    return toRegExp(given);
  } catch {
    return false;
  }
}, "expected a valid regular expression");

const patterns = z.array(z.union([z.string().min(1), z.instanceof(RegExp), writtenRegExp]));

const weightSourceOptions = z.strictObject({
  from: z.string().min(1),
  checkpoint: checkpointChoice.optional(),
  sha256: z
    .string()
    .regex(/^[0-9a-f]{8,64}$/i, "expected 8 to 64 hex digits")
    .optional(),
  ema: z.boolean().optional(),
  stripPrefix: z.string().optional(),
  rename: z
    .union([
      z.record(z.string(), z.string()),
      z.custom<(name: string) => string | undefined>((value) => typeof value === "function", "expected a function"),
    ])
    .optional(),
  addPrefix: z.string().optional(),
  children: z.union([z.literal(true), z.array(z.string().min(1)).min(1)]).optional(),
  drop: patterns.optional(),
  dropMismatched: z.union([z.boolean(), patterns]).optional(),
  layout: z.enum(["treadle", "pytorch"]).optional(),
  transpose: patterns.optional(),
  strict: z.boolean().optional(),
});

const weightSource = z.union([z.string().min(1), weightSourceOptions]);

/** The schema of the Trainer's `weights` option. */
export const weightSources: z.ZodType<WeightSource | WeightSource[]> = z.union([
  z.string().min(1),
  weightSourceOptions,
  z.array(weightSource).min(1),
]);

/** The options that `loadWeights` applies to every source that does not set them itself. */
export const sharedOptions = weightSourceOptions.omit({ from: true });

const trimDots = (prefix: string): string => prefix.replace(/^\.|\.$/g, "");

/** What follows `prefix` in `path`, or undefined. A prefix is whole parts, with or without its closing dot. */
export function afterPrefix(path: string, prefix: string): string | undefined {
  const head = trimDots(prefix);
  if (head === "") return path;
  if (path === head) return "";
  return path.startsWith(`${head}.`) ? path.slice(head.length + 1) : undefined;
}

export function matches(path: string, given: boolean | readonly PathPattern[] = false): boolean {
  if (typeof given === "boolean") return given;
  return given.some((each) =>
    typeof each === "string" ? afterPrefix(path, each) !== undefined : path.search(toRegExp(each)) >= 0,
  );
}

/** A source's name after `stripPrefix`, `rename` and `addPrefix`. */
export function renamed(
  name: string,
  { stripPrefix = "", rename = {}, addPrefix = "" }: WeightSourceOptions,
): string | undefined {
  const joined = (prefix: string, rest = ""): string => [trimDots(prefix), rest].filter(Boolean).join(".");
  let path: string | undefined = afterPrefix(name, stripPrefix) ?? name;
  if (typeof rename === "function") path = rename(path);
  else {
    const stripped = path;
    const [old] = Object.keys(rename)
      .filter((prefix) => afterPrefix(stripped, prefix) !== undefined)
      .sort((a, b) => b.length - a.length);
    if (old !== undefined) path = joined(rename[old], afterPrefix(path, old));
  }
  return path === undefined ? undefined : joined(addPrefix, path);
}
