import { existsSync } from "node:fs";
import { ConfigError, type Logger, parseOptions } from "@treadle/core";
import { tf } from "@treadle/engine";
import { ensureEngine, flush } from "@treadle/engine/internal";
import { type Model, type NamedWeight, namedWeights } from "@treadle/nn";
import { weightsAtEveryPath } from "@treadle/nn/internal";
import { CheckpointError } from "./checkpoint-error.js";
import { isFolder } from "./checkpoint-folder.js";
import { withCheckpoint } from "./choose-checkpoint.js";
import { download, isUrl, sha256OfFile, showUrl, wrongHash } from "./download.js";
import { type Matching, matchWeights, type Pair, type ShapeMismatch } from "./match-weights.js";
import { warnOfDamage } from "./read-checkpoint.js";
import { decodeValues, makeTensor } from "./tensor-bytes.js";
import { sharedOptions, type WeightSource, type WeightSourceOptions, weightSources } from "./weight-source.js";

/** Options for every source that does not set them itself. */
export interface LoadWeightsOptions extends Omit<WeightSourceOptions, "from"> {
  /** Told what was loaded and what was not. */
  logger?: Pick<Logger, "info" | "warn">;
}

/** What `loadWeights` did, by the model's paths. */
export interface LoadReport {
  loaded: string[];
  /** Weights of the model that a source should have had. */
  missing: string[];
  /** Tensors of a source for which the model has no weight. */
  unexpected: string[];
  /** Left out for their shape, through `dropMismatched`. */
  mismatched: ShapeMismatch[];
  /** Left out on request, through `drop`, `children` or `rename`. */
  dropped: string[];
}

interface ReadSource extends Matching {
  source: WeightSourceOptions;
  where: string;
  buffers: Map<string, ArrayBuffer>;
}

/**
 * Copies weights from safetensors files into `model`: Treadle's checkpoints and weight files, or PyTorch's. Where
 * sources overlap, the later wins. Everything is read and checked first, so after an error the model is unchanged.
 */
export async function loadWeights(
  model: Model,
  sources: WeightSource | readonly WeightSource[],
  { logger, ...options }: LoadWeightsOptions = {},
): Promise<LoadReport> {
  const shared = parseOptions(sharedOptions, options, "weights");
  const listed = [parseOptions(weightSources, sources, "weights")].flat();
  await ensureEngine();
  const weights = weightsAtEveryPath(model);
  const read: ReadSource[] = [];
  for (const each of listed) {
    read.push(await readSource(weights, { ...shared, ...(typeof each === "string" ? { from: each } : each) }, logger));
  }
  const report = reportOn(namedWeights(model), read);
  for (const { pairs, buffers } of read) {
    for (const pair of pairs) {
      assign(pair, buffers.get(pair.entry.name) as ArrayBuffer);
      buffers.delete(pair.entry.name);
    }
  }
  flush();
  const { loaded, missing, unexpected, mismatched, dropped } = report;
  logger?.info(`Loaded ${loaded.length} weights from ${read.map(({ source }) => show(source.from)).join(", ")}.`);
  if (dropped.length > 0) logger?.info(list("Dropped", dropped));
  const reshaped = mismatched.map(({ path, expected, got }) => `${path} ([${got}], not [${expected}])`);
  const gaps = [list("Missing", missing), list("Unexpected", unexpected), list("Dropped for shape", reshaped)];
  for (const line of gaps.filter(Boolean)) logger?.warn(line);
  return report;
}

const show = (from: string): string => (isUrl(from) ? showUrl(from) : from);

async function readSource(
  weights: readonly NamedWeight[],
  source: WeightSourceOptions,
  logger: LoadWeightsOptions["logger"],
): Promise<ReadSource> {
  const { from, checkpoint, sha256 } = source;
  const where = `weights (${show(from)})`;
  if (!isUrl(from) && !existsSync(from)) {
    throw new CheckpointError(
      "missing",
      from,
      `weights: ${from} does not exist. Give a safetensors file, a run folder or a URL.`,
    );
  }
  if (isFolder(from) ? sha256 !== undefined : checkpoint !== undefined) {
    throw new ConfigError(`${where}: \`checkpoint\` goes with a run folder, and \`sha256\` with a file or a URL.`);
  }
  if (sha256 !== undefined && !isUrl(from)) {
    const actual = await sha256OfFile(from);
    if (!actual.startsWith(sha256.toLowerCase())) throw wrongHash(from, sha256, actual);
  }
  const onDamage = (fault: CheckpointError): void =>
    logger ? void logger.warn(`${fault.message} An earlier checkpoint is used.`) : warnOfDamage(fault);
  return withCheckpoint(isUrl(from) ? await download(from, sha256) : from, { choice: checkpoint, onDamage }, (file) => {
    const matching = matchWeights(weights, file, { source, where });
    if (matching.pairs.length === 0) {
      const offered = [...matching.unexpected, ...matching.dropped, ...matching.mismatched.map(({ path }) => path)];
      const paths = weights.map(({ path }) => path);
      throw new ConfigError(
        `${where}: nothing was loaded. ${list("It offers", offered) || "It holds no weights."} ` +
          `${list("The model has", paths)} Map the names with stripPrefix, addPrefix or rename.`,
      );
    }
    const wanted = new Set(matching.pairs.map(({ entry }) => entry));
    return { ...matching, source, where, buffers: file.read((entry) => wanted.has(entry)) };
  });
}

/** Sources count together: a weight is missing only if none has it. */
function reportOn(weights: readonly NamedWeight[], read: readonly ReadSource[]): LoadReport {
  const filled = new Set(read.flatMap(({ pairs }) => pairs.map(({ weight }) => weight.variable)));
  const loaded = new Set(weights.filter(({ variable }) => filled.has(variable)).map(({ path }) => path));
  const mismatched = read.flatMap((each) => each.mismatched);
  const dropped = [...new Set(read.flatMap((each) => each.dropped))];
  const settled = new Set([...loaded, ...dropped, ...mismatched.map(({ path }) => path)]);
  const open = weights.map(({ path }) => path).filter((path) => !settled.has(path));
  for (const { source, where, owes, unexpected } of read) {
    const problems = [list("Missing", open.filter(owes)), list("Unexpected", unexpected)].filter(Boolean);
    if (source.strict !== false && problems.length > 0) {
      throw new ConfigError(
        `${where}: it does not fit the model. ${problems.join(" ")} Set strict: false to load the rest.`,
      );
    }
  }
  return {
    loaded: [...loaded],
    missing: open.filter((path) => read.some(({ owes }) => owes(path))),
    unexpected: [...new Set(read.flatMap((each) => each.unexpected))],
    mismatched,
    dropped,
  };
}

function assign({ entry, weight: { variable }, permutation }: Pair, buffer: ArrayBuffer): void {
  tf.tidy(() => {
    const tensor = makeTensor(decodeValues(entry.dtype, buffer), entry.shape, variable.dtype);
    variable.assign(tf.reshape(permutation ? tf.transpose(tensor, permutation) : tensor, variable.shape));
  });
}

function list(label: string, paths: readonly string[]): string {
  const more = paths.length > 8 ? ` and ${paths.length - 8} more` : "";
  return paths.length === 0 ? "" : `${label}: ${paths.slice(0, 8).join(", ")}${more}.`;
}
