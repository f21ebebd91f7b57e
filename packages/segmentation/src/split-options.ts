import { distance } from "fastest-levenshtein";
import { parseOptions, type z } from "treadle/core";

/** A subclass's own options, checked, and the rest, which are the trainer's to check. A near miss counts as its own. */
export function splitOptions<Schema extends z.ZodObject, Options extends object>(
  schema: Schema,
  options: Options,
): [own: z.output<Schema>, rest: Omit<Options, keyof Schema["shape"]>] {
  const entries = Object.entries(options ?? {});
  const plain = (key: string): string => key.slice(0, 100).toLowerCase().replaceAll("_", "");
  const names = Object.keys(schema.shape).map(plain);
  const isOwn = (key: string): boolean => names.some((name) => distance(name, plain(key)) <= 1);
  const own = entries.filter(([key]) => isOwn(key));
  const rest = entries.filter(([key]) => !isOwn(key));
  return [parseOptions(schema, Object.fromEntries(own)), Object.fromEntries(rest) as Options];
}
