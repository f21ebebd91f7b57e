import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { ConfigError, parseOptions, z } from "@treadle/core";
import { type Model, namedWeights } from "@treadle/nn";
import { weightsAtEveryPath } from "@treadle/nn/internal";
import { writeCheckpoint } from "./checkpoint-file.js";
import { checkChildren } from "./match-weights.js";
import { matches } from "./weight-source.js";

/** Options of `saveWeights`. */
export interface SaveWeightsOptions {
  /** Save only the weights under these paths. "depth" takes `depth.weight`, and not `depth_head.weight`. */
  children?: readonly string[];
  /** JSON to keep with the weights, such as what rebuilds the model. `inspectCheckpoint` gives it back as `config`. */
  config?: Record<string, unknown>;
}

const saveOptions = z.strictObject({
  children: z.array(z.string().min(1)).min(1).optional(),
  config: z.record(z.string(), z.unknown()).optional(),
});

/** Writes the parameters and buffers of `model` to a safetensors file, as `model.<path>`. It appears whole or not at all. */
export async function saveWeights(model: Model, path: string, options: SaveWeightsOptions = {}): Promise<void> {
  const { children, config } = parseOptions(saveOptions, options, "saveWeights");
  parseOptions(z.string().min(1), path, "saveWeights.path");
  // A chosen child may share a weight with one that is left out.
  const weights = children ? weightsAtEveryPath(model) : namedWeights(model);
  if (children)
    checkChildren(
      children,
      weights.map((weight) => weight.path),
      "saveWeights.children",
    );
  const chosen = weights.filter((weight) => matches(weight.path, children ?? true));
  if (chosen.length === 0) throw new ConfigError("saveWeights: the model has no weights.");
  mkdirSync(dirname(path), { recursive: true });
  const state = { model: Object.fromEntries(chosen.map((weight) => [weight.path, weight.variable])) };
  await writeCheckpoint(path, state, { config: config && JSON.stringify(config) });
}
