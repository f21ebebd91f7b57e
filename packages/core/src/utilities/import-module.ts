import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

/** Imports a user's TypeScript or JavaScript file, once per process, and gives its exports. */
export async function importModule(path: string): Promise<Record<string, unknown>> {
  const file = resolve(path);
  if (!/\.[cm]?tsx?$/.test(file)) return import(pathToFileURL(file).href);
  const { createJiti } = await import("jiti");
  return createJiti(import.meta.url, { interopDefault: false }).import(file);
}
