import { createRequire } from "node:module";
import type { z } from "treadle";

/** One thing that a config can name. */
export interface CatalogEntry {
  /** The registry's export, in lower case: "hooks". */
  registry: string;
  /** What errors call one of its items: "hook". */
  kind: string;
  name: string;
  /** What a config must list under `imports` to have it. */
  from: string | undefined;
  schema: z.ZodType;
}

export const manifest = createRequire(import.meta.url)("treadle/package.json") as { version: string; exports: object };

/** Every registry's entries: those registered so far, then those that each downstream package adds. */
export async function readCatalog(): Promise<CatalogEntry[]> {
  const { Registry } = await import("treadle");
  const subpaths = Object.keys(manifest.exports).filter((key) => /^\.\/\w+$/.test(key));
  const registries = new Map<string, InstanceType<typeof Registry>>();
  const entries = new Map<string, CatalogEntry>();
  for (const specifier of ["treadle", ...subpaths.map((key) => `treadle${key.slice(1)}`)]) {
    for (const [name, value] of Object.entries(await import(specifier))) {
      if (value instanceof Registry) registries.set(name.toLowerCase(), value);
    }
    const from = specifier === "treadle" ? undefined : specifier;
    for (const [registry, table] of registries) {
      for (const name of table.names()) {
        const { schema } = table.get(name) as { schema: z.ZodType };
        const key = `${registry} ${name}`;
        if (!entries.has(key)) entries.set(key, { registry, kind: table.kind, name, from, schema });
      }
    }
  }
  return [...entries.values()].sort((a, b) => a.registry.localeCompare(b.registry, "en"));
}
