import { ConfigError, describeValue } from "../errors.js";
import { type Config, childOf, isSamples, isSettings, type Path, showPath } from "./map-tree.js";

/**
 * Lays `child` over `base`: settings over settings are merged, and anything else replaces, lists too. Settings with
 * `_delete_: true` replace the base's whole. The marker never reaches the result.
 */
export function merge(base: unknown, child: unknown, path: Path = []): unknown {
  if (Array.isArray(child) && !isSamples(child)) {
    const items = child.map((item, index) => (hasMarker(item) ? merge(undefined, item, [...path, index]) : item));
    return items.some((item, index) => item !== child[index]) ? items : child;
  }
  if (!isSettings(child)) return child;
  const { _delete_: replaces = false, ...own } = child;
  if (typeof replaces !== "boolean") {
    throw new ConfigError(
      `${showPath([...path, "_delete_"])}: expected true or false; got ${describeValue(replaces)}.`,
    );
  }
  const under = replaces ? {} : (base ?? {});
  if (!isSettings(under)) {
    throw new ConfigError(
      `${showPath(path)}: cannot merge an object over ${describeValue(base)} from the base config. ` +
        "Add _delete_: true to replace it.",
    );
  }
  const merged: Config = { ...under };
  for (const [key, value] of Object.entries(own)) {
    if (value !== undefined) merged[key] = merge(childOf(under, key), value, [...path, key]);
  }
  return merged;
}

function hasMarker(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(hasMarker);
  return isSettings(value) && ("_delete_" in value || Object.values(value).some(hasMarker));
}
