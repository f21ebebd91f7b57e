import { tf } from "@treadle/engine";
import { check, isRecord } from "./checks.js";
import type { Model } from "./model.js";
import { layerKey } from "./stock-layers.js";

/** Marks a `Module`, so that the walk, which `Module` uses, need not import it. */
export const MODULE = Symbol("treadle.Module");

/** How deep modules, records and lists may nest. */
export const MAX_DEPTH = 200;

/** What the walk meets. `prefix` is the path with a closing dot, or empty at the root. */
export interface Visitor<M> {
  /** Returning false keeps the walk out of this module. */
  module?(module: M, prefix: string): unknown;
  /** `owners` ends with the layer itself. */
  layer?(layer: tf.layers.Layer, prefix: string, owners: readonly tf.layers.Layer[]): void;
  variable?(variable: tf.Variable, path: string, owners: readonly tf.layers.Layer[]): void;
}

function entriesOf(value: object): Iterable<[unknown, unknown]> {
  if (value instanceof tf.LayersModel) return value.layers.map((layer, index) => [layerKey(layer, index), layer]);
  return value instanceof Map || Array.isArray(value) ? value.entries() : Object.entries(value);
}

/** Visits the modules, layers and variables of `model` in field order, a shared one at each of its paths. */
export function walk<M>(model: Model, visitor: Visitor<M>): void {
  const ancestors = new Map<unknown, string>();

  // The records that a model is made of hold weights only. Inside a module or a layer, any other field is allowed.
  function visit(value: unknown, path: string, owners: readonly tf.layers.Layer[], strict: boolean): void {
    if (value instanceof tf.Variable && path !== "") {
      visitor.variable?.(value, path, owners);
      return;
    }
    const isModule = typeof value === "object" && value !== null && MODULE in value;
    const isLayer = value instanceof tf.layers.Layer;
    if (!(isModule || isLayer || isRecord(value) || Array.isArray(value) || value instanceof Map)) {
      if (!strict || (value === undefined && path !== "")) return;
      check(
        false,
        path === "" ? "model" : `model.${path}`,
        path === "" ? "a Module, a tf.LayersModel or a record of tf.Variable" : "a tf.Variable or a model",
        value,
        value instanceof tf.Tensor ? "Write { name: tf.variable(tensor) }." : undefined,
      );
    }
    if (ancestors.has(value)) {
      if (!(strict || isModule)) return;
      throw new Error(
        `model.${path} leads back to ${ancestors.get(value)}, which contains it. Keep such a reference in a #private field.`,
      );
    }
    if (ancestors.size >= MAX_DEPTH) {
      throw new Error(`model.${path.slice(0, 60)}…: fields nest more than ${MAX_DEPTH} deep. Use a list of layers.`);
    }
    const prefix = path === "" ? "" : `${path}.`;
    if (isModule && visitor.module?.(value as M, prefix) === false) return;
    const inner = isLayer ? [...owners, value] : owners;
    if (isLayer) visitor.layer?.(value, prefix, inner);
    ancestors.set(value, path === "" ? "the model" : `model.${path}`);
    const strictInside = strict && !isModule && !isLayer;
    for (const [key, item] of entriesOf(value as object)) {
      if (strictInside || typeof item === "object") visit(item, prefix + String(key), inner, strictInside);
    }
    ancestors.delete(value);
  }

  visit(model, "", [], true);
}
