import type { SettingData } from "./report-data.js";

const MOST_SETTINGS = 2000;
const SECRET = /(password|secret|api_?key|authorization|(^|\.|access_?|auth_?|api_?)token)$/i;

function textOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(textOf).join(", ")}]`;
  if (typeof value === "object" && value !== null) return "{}";
  // A page gets passed on, so a URL loses its password and its query, which may hold a signature.
  return String(value).replace(/^(\w+:\/\/)(?:[^/]*@)?([^?]*)(\?)?.*$/s, (_, scheme, rest, query) =>
    query ? `${scheme}${rest}?…` : scheme + rest,
  );
}

/** Items of a list go by their name or type where that is unique, so that one more hook does not shift the others. */
function labelled(list: unknown[]): [string, unknown][] {
  const labels = list.map((item) => Object(item).name ?? Object(item).type);
  const counts = new Map<unknown, number>();
  for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
  return list.map((item, at) => [
    typeof labels[at] === "string" && counts.get(labels[at]) === 1 ? labels[at] : `${at}`,
    item,
  ]);
}

function flatten(value: unknown, path: string, into: Map<string, string>): Map<string, string> {
  const isNested = (item: unknown): item is object => typeof item === "object" && item !== null;
  let entries = isNested(value) ? Object.entries(value) : [];
  if (Array.isArray(value)) entries = value.some(isNested) ? labelled(value) : [];
  for (const [key, inner] of entries) flatten(inner, path ? `${path}.${key}` : key, into);
  if (entries.length === 0 && path && into.size < MOST_SETTINGS) {
    into.set(path, typeof value === "string" && SECRET.test(path) ? "(hidden)" : textOf(value));
  }
  return into;
}

/** Every setting of the configs by its dotted path, with those of one part together. */
export function compareSettings(configs: readonly unknown[]): SettingData[] {
  const flat = configs.map((config) => flatten(config, "", new Map()));
  const paths = [...new Set(flat.flatMap((settings) => [...settings.keys()]))].filter((path) => path !== "runDir");
  const partOf = (path: string): string => path.split(".", 1)[0];
  const order = new Map([...new Set(paths.map(partOf))].map((part, at) => [part, at]));
  return paths
    .sort((a, b) => Number(order.get(partOf(a))) - Number(order.get(partOf(b))))
    .map((path) => ({ path, values: flat.map((settings) => settings.get(path) ?? null) }));
}
