import { ConfigError, describeValue } from "../errors.js";
import { LIMITS } from "./limits.js";
import { type Config, childOf, isSettings, mapTree, showPath } from "./map-tree.js";

const NUMBER = /^[-+]?(?:\d+(?:_\d{3})*(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/i;
const CLOSERS: Record<string, string> = { "[": "]", "(": ")", "{": "}" };

/** Applies one `a.b=value` to `config`, in place. */
export function applyOverride(config: Config, assignment: string): void {
  const split = assignment.indexOf("=");
  const keys = assignment
    .slice(0, Math.max(0, split))
    .trim()
    .replace(/\[(\d+)\]/g, ".$1")
    .split(".");
  if (keys.includes("")) throw new ConfigError("expected key=value, as in optimizer.lr=1e-3.");
  if (keys.includes("__proto__")) throw new ConfigError('"__proto__" cannot be a key.');
  if (keys.length > LIMITS.depth) throw new ConfigError(`it nests deeper than ${LIMITS.depth} levels.`);
  const value = mapTree(parseValue(assignment.slice(split + 1), 0));

  let parent: unknown = config;
  for (const [depth, key] of keys.entries()) {
    const where = showPath(keys.slice(0, depth));
    if (Array.isArray(parent)) {
      if (!/^\d+$/.test(key) || Number(key) >= parent.length) {
        throw new ConfigError(`${where} is a list of ${parent.length}, counted from 0, and has no item "${key}".`);
      }
    } else if (!isSettings(parent)) {
      throw new ConfigError(`${where} is ${describeValue(parent)}, which has no "${key}" to set. Set ${where} whole.`);
    }
    const slot = Array.isArray(parent) ? Number(key) : key;
    const isLast = depth === keys.length - 1;
    const existing = childOf(parent, slot);
    if (!isLast && existing == null && /^\d+$/.test(keys[depth + 1])) {
      throw new ConfigError(`there is no list at ${showPath(keys.slice(0, depth + 1))}. Set it whole, as [a,b].`);
    }
    // Copied on the way down, since a config in code may share a list with its module.
    const next = isLast ? value : Array.isArray(existing) ? [...existing] : (existing ?? {});
    (parent as Config)[slot] = next;
    parent = next;
  }
}

/** Numbers, booleans, null, lists (`a,b`, `[a,b]`, `(a,b)`), objects (`{a: 1}`), and text for all else. */
function parseValue(source: string, depth: number): unknown {
  if (depth > LIMITS.depth) throw new ConfigError(`it nests deeper than ${LIMITS.depth} levels.`);
  const text = source.trim();
  const { items, enclosed } = scan(text);
  const list = (parts: string[]): string[] => (parts.at(-1)?.trim() === "" ? parts.slice(0, -1) : parts);
  if (items.length > 1) return list(items).map((item) => parseValue(item, depth + 1));
  if (!enclosed) return parseScalar(text);
  const inner = list(scan(text.slice(1, -1)).items);
  if (text[0] !== "{") return inner.map((item) => parseValue(item, depth + 1));
  return Object.fromEntries(
    inner.map((item) => {
      const split = item.search(/[:=]/);
      if (split < 0) throw new ConfigError(`expected key: value inside braces; got ${describeValue(item)}.`);
      return [unquote(item.slice(0, split).trim()), parseValue(item.slice(split + 1), depth + 1)];
    }),
  );
}

/** Splits at the commas outside brackets and quotes, and tells whether one pair of brackets holds the whole text. */
function scan(text: string): { items: string[]; enclosed: boolean } {
  const items: string[] = [];
  const open: string[] = [];
  let [start, firstClose, previous] = [0, -1, ","];
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    // A quote opens text only at the start of a value, so that an apostrophe is just a character.
    if (`"'`.includes(character) && ",:=[({".includes(previous)) {
      index = Math.max(index, text.indexOf(character, index + 1));
    } else if (character in CLOSERS) open.push(CLOSERS[character]);
    else if (character === open.at(-1)) {
      open.pop();
      if (open.length === 0 && firstClose < 0) firstClose = index;
    } else if (character === "," && open.length === 0) {
      items.push(text.slice(start, index));
      start = index + 1;
    }
    if (character !== " ") previous = character;
  }
  const bracketed = text[0] in CLOSERS;
  if (bracketed && open.length > 0) {
    throw new ConfigError(`a "${open.at(-1)}" is missing. If the value is text, put it in quotes.`);
  }
  return { items: [...items, text.slice(start)], enclosed: bracketed && firstClose === text.length - 1 };
}

function parseScalar(text: string): unknown {
  if (NUMBER.test(text)) return Number(text.replaceAll("_", ""));
  if (/^[-+]?\.?inf(inity)?$/i.test(text)) return text[0] === "-" ? -Infinity : Infinity;
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  return /^null$/i.test(text) ? null : unquote(text);
}

function unquote(text: string): string {
  return /^(["']).*\1$/s.test(text) ? text.slice(1, -1) : text;
}
