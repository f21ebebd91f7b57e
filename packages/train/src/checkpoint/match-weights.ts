import { ConfigError } from "@treadle/core";
import { didYouMean } from "@treadle/core/internal";
import { tf } from "@treadle/engine";
import type { NamedWeight } from "@treadle/nn";
import type { SafetensorsFile } from "./safetensors-file.js";
import type { TensorEntry } from "./safetensors-header.js";
import { isDecodable } from "./tensor-bytes.js";
import { afterPrefix, matches, renamed, type WeightSourceOptions } from "./weight-source.js";

/** A weight that was left as it is because the source has another shape. */
export interface ShapeMismatch {
  path: string;
  /** In the source's layout. */
  expected: number[];
  got: number[];
}

/** A tensor of the file, and the weight that it goes to. */
export interface Pair {
  entry: TensorEntry;
  weight: NamedWeight;
  /** The order of axes that turns the file's layout into the model's. */
  permutation?: number[];
}

export interface Matching {
  pairs: Pair[];
  unexpected: string[];
  dropped: string[];
  mismatched: ShapeMismatch[];
  /** Whether this source is meant to fill `path`. */
  owes(path: string): boolean;
}

/** What tfjs's layers call the weights that PyTorch's name. */
const LAYER_NAMES: ReadonlyMap<string, string[]> = new Map([
  ["weight", ["kernel", "depthwise_kernel", "gamma", "embeddings", "alpha"]],
  ["bias", ["beta"]],
  ["running_mean", ["moving_mean"]],
  ["running_var", ["moving_variance"]],
]);

/** What DistributedDataParallel and torch.compile put before every name. */
const WRAPPER = /^(?:module\.|_orig_mod\.)+/;

const EMA_PREFIX = "hooks.Ema.weights";

/** Pairs a file's tensors with a model's weights, from the header alone. `where` leads errors. */
export function matchWeights(
  weights: readonly NamedWeight[],
  file: SafetensorsFile,
  { source, where }: { source: WeightSourceOptions; where: string },
): Matching {
  const byPath = new Map(weights.map((weight) => [weight.path, weight]));
  const isTorch = (source.layout ?? layoutOf(file)) === "pytorch";
  const named = namesIn(file, source, where);
  const unwraps = !weights.some(({ path }) => WRAPPER.test(path));
  const dropped: string[] = [];
  const offered = new Map<string, TensorEntry>();
  for (const [name, entry] of named) {
    const given = renamed(unwraps && !mentionsWrapper(source) ? name.replace(WRAPPER, "") : name, source);
    const path = given === undefined ? undefined : pathInModel(given, byPath);
    const rival = path === undefined ? undefined : offered.get(path);
    if (rival) throw new ConfigError(`${where}: "${rival.name}" and "${entry.name}" both become "${path}". Drop one.`);
    if (path === undefined || matches(path, source.drop) || matches(name, source.drop)) dropped.push(path ?? name);
    else offered.set(path, entry);
  }

  const children = childrenToLoad(source, [...byPath.keys()], [...offered.keys()], where);
  const isWanted = (path: string): boolean => matches(path, children);
  const matching: Matching = {
    pairs: [],
    unexpected: [],
    dropped,
    mismatched: [],
    owes: (path) => isWanted(path) && !matches(path, source.drop),
  };
  for (const [path, entry] of offered) {
    const weight = byPath.get(path);
    // PyTorch's batch norm saves a counter that only its `momentum=None` reads.
    if (!isWanted(path) || (!weight && path.endsWith("num_batches_tracked"))) dropped.push(path);
    else if (!weight) matching.unexpected.push(path);
    else {
      const { shape, permutation } = expectedShape(weight, entry, isTorch, matches(path, source.transpose));
      if (!isDecodable(entry.dtype)) {
        throw new ConfigError(`${where}: "${path}" has the type ${entry.dtype}. Save it as F32, F16 or BF16.`);
      }
      if (tf.util.arraysEqual(shape, entry.shape)) matching.pairs.push({ entry, weight, permutation });
      else if (matches(path, source.dropMismatched))
        matching.mismatched.push({ path, expected: shape, got: entry.shape });
      else {
        const other = expectedShape(weight, entry, !isTorch, true).shape;
        const fix =
          isTorch && !weight.layout ? `transpose: ["${path}"]` : `layout: "${isTorch ? "treadle" : "pytorch"}"`;
        const flipped = isTorch && !weight.layout ? expectedShape(weight, entry, true, true).shape : other;
        const wayOut = tf.util.arraysEqual(flipped, entry.shape) ? fix : "`dropMismatched` or `drop` to leave it out";
        throw new ConfigError(
          `${where}: "${path}": expected the shape [${shape.join(", ")}]; got [${entry.shape.join(", ")}]. Use ${wayOut}.`,
        );
      }
    }
  }
  return matching;
}

function layoutOf(file: SafetensorsFile): "treadle" | "pytorch" {
  return file.isOurs || ["tf", "flax"].includes(file.metadata.format) ? "treadle" : "pytorch";
}

function mentionsWrapper({ stripPrefix = "", rename = {} }: WeightSourceOptions): boolean {
  return typeof rename === "function" || [stripPrefix, ...Object.keys(rename)].some((each) => WRAPPER.test(`${each}.`));
}

/** The weights of a file by name. In ours they lie under `model`, beside the rest of the state. */
function namesIn(file: SafetensorsFile, { ema }: WeightSourceOptions, where: string): Map<string, TensorEntry> {
  const under = (prefix: string): [string, TensorEntry][] =>
    file.tensors.flatMap((entry): [string, TensorEntry][] => {
      const name = afterPrefix(entry.name, prefix);
      return name ? [[name, entry]] : [];
    });
  const averages = ema ? under(EMA_PREFIX) : [];
  if (ema && averages.length === 0) {
    throw new ConfigError(`${where}: \`ema\` is set, but the file holds no averages of an Ema hook.`);
  }
  return new Map([...under(file.isOurs ? "model" : ""), ...averages]);
}

function pathInModel(name: string, byPath: ReadonlyMap<string, NamedWeight>): string {
  if (byPath.has(name)) return name;
  const cut = name.lastIndexOf(".") + 1;
  const others = (LAYER_NAMES.get(name.slice(cut)) ?? []).map((leaf) => name.slice(0, cut) + leaf);
  return others.find((path) => byPath.has(path)) ?? name;
}

function childrenToLoad(
  { children }: WeightSourceOptions,
  paths: string[],
  offered: string[],
  where: string,
): true | readonly string[] {
  if (children === undefined) return true;
  if (children !== true) return checkChildren(children, paths, where);
  const present = new Set(offered.map(childOf));
  return [...new Set(paths.map(childOf))].filter((child) => present.has(child));
}

export const childOf = (path: string): string => path.split(".", 1)[0];

/** Gives `children` back when the model has each of them. */
export function checkChildren(children: readonly string[], paths: string[], where: string): readonly string[] {
  const absent = children.find((child) => !paths.some((path) => matches(path, [child])));
  if (absent === undefined) return children;
  const known = [...new Set(paths.map(childOf))];
  throw new ConfigError(
    `${where}: the model has no child "${absent}".${didYouMean(absent, known)} It has ${known.slice(0, 20).join(", ")}.`,
  );
}

/** The shape that the file should give `weight`. PyTorch keeps a kernel's channels first and in the other order. */
function expectedShape(
  { variable, layout, path }: NamedWeight,
  entry: TensorEntry,
  isTorch: boolean,
  isKernel: boolean,
): { shape: number[]; permutation?: number[] } {
  const shape: number[] = variable.shape;
  // tfjs's 1-D and 3-D convolutions and its recurrent layers name no layout.
  const transposes = layout !== undefined || isKernel || (shape.length > 2 && /(^|\.)kernel$/.test(path));
  if (!isTorch || !transposes || shape.length < 2) return { shape };
  const [third, fourth] = shape.slice(-2);
  // A 1-D convolution may be stored as a 2-D one of height 1.
  const window = shape.slice(entry.shape.length === 3 && shape.length === 4 && shape[0] === 1 ? 1 : 0, -2);
  return {
    shape: layout === "depthwise" ? [third * fourth, 1, ...window] : [fourth, third, ...window],
    permutation: [...window.map((_, axis) => axis + 2), 1, 0],
  };
}
