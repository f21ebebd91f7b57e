import { cacheFolder, LIBRARY_VERSION } from "./cache.js";
import { isFile, type Library } from "./find-library.js";

const ORIGINS: Record<Library["source"], string> = {
  TREADLE_LIBTENSORFLOW: "named by TREADLE_LIBTENSORFLOW",
  cache: "in Treadle's cache",
  "tfjs-node": "inside tfjs-node",
  system: "on the system",
};

export function explainMissingLibrary(gpu: boolean): string {
  return (
    `${gpu ? "A GPU was asked for. That takes the native engine, which" : "The native engine"} needs libtensorflow, ` +
    `and there is none: TREADLE_LIBTENSORFLOW is not set, and no copy is in ${cacheFolder()}, in an installed ` +
    `tfjs-node or on the system. Run \`npx treadle setup${gpu ? " --gpu" : ""}\`, or use ` +
    `${gpu ? 'device "cpu"' : "the wasm engine"}.`
  );
}

/** Why the native engine did not start on `library`, and the way out. */
export function explainLoadFailure({ path, source }: Library, error: unknown): string {
  const message = (error instanceof Error ? error.message : String(error)).replace(/\.$/, "");
  const install = `\`npx treadle setup${source === "cache" ? " --force" : ""}\``;
  const remedy = `${source === "TREADLE_LIBTENSORFLOW" ? "Correct the variable, or unset it and run" : "Run"} ${install}`;
  if (!isFile(path)) return `There is no libtensorflow at ${path}, ${ORIGINS[source]}. ${remedy}.`;
  const cause = /GLIBCXX_|CXXABI_/.test(message)
    ? "It needs a newer libstdc++ than the one that Node has already loaded. "
    : "";
  return (
    `The libtensorflow ${ORIGINS[source]} (${path}) does not load: ${message}. ${cause}` +
    `${remedy}, which installs version ${LIBRARY_VERSION}.`
  );
}
