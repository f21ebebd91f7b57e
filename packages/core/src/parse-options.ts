import type { z } from "zod";
import { ConfigError, describeValue, didYouMean } from "./errors.js";

type Issue = z.core.$ZodIssue;
type Path = readonly PropertyKey[];

/**
 * Checks outside input against a zod schema and gives it back with its defaults. A failure is a `ConfigError` with a
 * line for each problem: its path under `path`, what was expected, what came, and the nearest name for a misspelt key.
 */
export function parseOptions<Schema extends z.ZodType>(schema: Schema, value: unknown, path = ""): z.output<Schema> {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  throw new ConfigError(result.error.issues.flatMap((issue) => explain(issue, [], schema, path)).join("\n"));
}

function explain(issue: Issue, outer: Path, schema: z.ZodType, root: string): string[] {
  const path = [...outer, ...issue.path];
  if (issue.code === "unrecognized_keys") {
    const known = keysAt(schema, path);
    const choices = known.length > 0 ? ` The options are ${known.join(", ")}.` : "";
    return issue.keys.map(
      (key) => `${render(root, [...path, key])}: unknown option.${didYouMean(key, known)}${choices}`,
    );
  }
  let expected = issue.message.replace(/^Invalid (input|option): /, "").replace(/, received \w+$/, "");
  if (issue.code === "invalid_union" && issue.errors.length > 0) {
    // A branch that got past the type check is the one that the user meant.
    const meant = issue.errors.find((branch) => branch.some((inner) => inner.path.length > 0 || !isMismatch(inner)));
    if (meant) return meant.flatMap((inner) => explain(inner, path, schema, root));
    if (issue.message === "Invalid input") {
      expected = `expected ${issue.errors.map(([inner]) => nameExpected(inner)).join(" or ")}`;
    }
  }
  const { input } = issue;
  const choices = issue.code === "invalid_value" ? issue.values.map(String) : [];
  const hint = typeof input === "string" ? didYouMean(input, choices) : "";
  return [`${render(root, path)}: ${expected}; got ${describeValue(input)}.${hint}`];
}

function isMismatch(issue: Issue): boolean {
  return issue.code === "invalid_type" || issue.code === "invalid_value" || issue.code === "custom";
}

function nameExpected(issue: Issue): string {
  if (issue.code === "invalid_type") return issue.expected;
  if (issue.code === "invalid_value") return issue.values.map((value) => JSON.stringify(value)).join(" or ");
  return issue.message.replace(/^expected /, "");
}

function render(root: string, path: Path): string {
  const steps = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  return `${root}${steps.join("")}`.replace(/^\./, "") || "options";
}

interface Definition {
  shape?: Record<PropertyKey, z.ZodType>;
  options?: z.ZodType[];
  element?: z.ZodType;
  valueType?: z.ZodType;
  innerType?: z.ZodType;
  in?: z.ZodType;
}

/** The keys of the object schemas that lie at `path` inside `schema`. */
function keysAt(schema: z.ZodType | undefined, path: Path): string[] {
  if (!schema) return [];
  const { shape, options, element, valueType, innerType, in: piped } = schema.def as Definition;
  if (options) return [...new Set(options.flatMap((option) => keysAt(option, path)))];
  if (innerType ?? piped) return keysAt(innerType ?? piped, path);
  if (path.length === 0) return Object.keys(shape ?? {});
  return keysAt(shape?.[path[0]] ?? element ?? valueType, path.slice(1));
}
