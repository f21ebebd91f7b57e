import { existsSync, readFileSync } from "node:fs";
import Module, { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Jiti } from "jiti";
import { decodeText } from "./decode-text.js";

type Exports = Record<string, unknown>;

/** Names of this package's own entry points, such as `treadle/segmentation`. */
export const OWN_ENTRY = /^treadle(\/\w+)?$/;

// Node fails with these before it runs any of a module, so a second try through jiti repeats nothing.
const NEEDS_JITI = /^ERR_(UNKNOWN_FILE_EXTENSION|MODULE_NOT_FOUND|UNSUPPORTED_|IMPORT_(ASSERTION|ATTRIBUTE)_)/;

const imported = new Map<string, Promise<Exports>>();
let redirected = false;

/**
 * Imports a user's TypeScript or JavaScript file, once per process, and gives its exports. Wherever the file lies, its
 * `import "treadle"` gets the running copy, so that what it registers is seen. `path` may also name an entry point.
 */
export function importModule(path: string): Promise<Exports> {
  if (OWN_ENTRY.test(path)) return import(path);
  const file = resolve(path);
  let exports = imported.get(file);
  if (!exports) {
    exports = load(file);
    imported.set(file, exports);
    exports.catch(() => imported.delete(file));
  }
  return exports;
}

/** The file that `specifier` means in a module at `from`, with the extensions that TypeScript lets one leave out. */
export async function resolveModule(specifier: string, from: string): Promise<string | undefined> {
  return (await createLoader(from)).esmResolve(specifier, { try: true });
}

async function load(file: string): Promise<Exports> {
  if (!redirected && findManifest(file) !== findManifest(import.meta.url)) redirectToThisCopy();
  const bytes = readFileSync(file);
  if (bytes.subarray(0, 4).includes(0)) {
    const options = { filename: file, async: true, forceTranspile: true };
    return (await createLoader(file)).evalModule(decodeText(bytes), options) as Exports;
  }
  if (file.endsWith(".mjs") || (file.endsWith(".js") && packageType(dirname(file)) === "module")) {
    try {
      return await import(pathToFileURL(file).href);
    } catch (error) {
      if (!NEEDS_JITI.test(String((error as NodeJS.ErrnoException)?.code))) throw error;
    }
  }
  return (await createLoader(file)).import(file);
}

async function createLoader(file: string): Promise<Jiti> {
  const { createJiti } = await import("jiti");
  const manifest = findManifest(import.meta.url);
  const require = createRequire(import.meta.url);
  const names = manifest ? Object.keys(require(manifest).exports).map((key) => `treadle${key.slice(1)}`) : [];
  const alias = Object.fromEntries(
    names.flatMap((name) => {
      const entry = tryResolve(name, import.meta.url);
      return entry ? [[name, entry]] : [];
    }),
  );
  // Left to itself, jiti would compile a second copy of Treadle for a file that calls `require`.
  const virtualModules = {};
  for (const name of /\.(c?js|cts)$/.test(file) ? Object.keys(alias) : []) {
    Object.defineProperty(virtualModules, name, { get: () => require(alias[name]) });
  }
  return createJiti(file, { alias, virtualModules, interopDefault: false, nativeModules: ["treadle"] });
}

function tryResolve(name: string, from: string): string | undefined {
  try {
    return createRequire(from).resolve(name);
  } catch {
    return undefined;
  }
}

function findManifest(from: string): string | undefined {
  return tryResolve("treadle/package.json", from);
}

function packageType(folder: string): unknown {
  const manifest = join(folder, "package.json");
  if (existsSync(manifest)) return JSON.parse(decodeText(readFileSync(manifest))).type;
  return dirname(folder) === folder ? undefined : packageType(dirname(folder));
}

type Resolve = (specifier: string, context: object, next: (specifier: string, context: object) => unknown) => unknown;

/** Makes Node resolve `treadle` as from here, for files that have no copy near them, or another one. */
function redirectToThisCopy(): void {
  redirected = true;
  if (!findManifest(import.meta.url)) return;
  const parentURL = import.meta.url;
  const { registerHooks } = Module as { registerHooks?(hooks: { resolve: Resolve }): void };
  if (registerHooks) {
    registerHooks({
      resolve: (name, context, next) => next(name, OWN_ENTRY.test(name) ? { ...context, parentURL } : context),
    });
    return;
  }
  // Before Node 22.15 a hook runs in a thread of its own, so it goes as source.
  const source = `export const resolve = (name, context, next) =>
    next(name, ${OWN_ENTRY}.test(name) ? { ...context, parentURL: ${JSON.stringify(parentURL)} } : context);`;
  Module.register(`data:text/javascript,${encodeURIComponent(source)}`);
}
