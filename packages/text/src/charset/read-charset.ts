import { ConfigError } from "treadle/core";
import { readText } from "treadle/data";

/** The character of label 0, which ends a text and pads it. */
export const NULL_CHARACTER = "\u2591";

/** Stands for a label that a charset file gives no character. */
export const UNUSED = "\ufffd";

/** The most characters that a charset may have. */
export const MAX_CHARACTERS = 65_535;

const ENTRY = /^ *"?(\d+)(?:\.0+)?"? *([\t;,])(.*)$/s;
const HEADER = /^"?\p{L}[^\t;,]*[\t;,] *"?\p{L}{2}/u;

/** The characters of a file of `index<TAB>character` lines, in the order of their labels and in that of the file. */
export function readCharset(path: string): { characters: string[]; fileOrder: string[] } {
  const byIndex = new Map<number, string>();
  const lineOf = new Map<string, number>();
  let hasHeader = false;
  for (const [at, text] of readText(path, { maxBytes: 2 ** 22 })
    .split("\n")
    .entries()) {
    if (/^[\s;,"]*$/.test(text) || (at === 0 && /^"?sep=./i.test(text))) continue;
    if (byIndex.size === 0 && !hasHeader && HEADER.test(text)) {
      hasHeader = true;
      continue;
    }
    const refuse = (problem: string): ConfigError => new ConfigError(`${path}, line ${at + 1}: ${problem}`);
    const [, digits, delimiter, rest] = ENTRY.exec(text) ?? [];
    const character = rest === undefined ? undefined : characterIn(rest, delimiter);
    if (character === undefined) {
      throw refuse(`expected an index, a tab and one character; got ${JSON.stringify(text.slice(0, 60))}.`);
    }
    const index = Number(digits);
    if (index >= MAX_CHARACTERS) throw refuse(`expected an index below ${MAX_CHARACTERS}; got ${digits.slice(0, 20)}.`);
    if (isReserved(character)) throw refuse(`${describeCharacter(character)} is reserved. Remove the line.`);
    const earlier = lineOf.get(character) ?? lineOf.get(byIndex.get(index) ?? "");
    if (earlier !== undefined) {
      const repeated = lineOf.has(character) ? describeCharacter(character) : `the index ${index}`;
      throw refuse(`${repeated} is already on line ${earlier}. Give each once.`);
    }
    byIndex.set(index, character);
    lineOf.set(character, at + 1);
  }
  if (byIndex.size === 0) throw new ConfigError(`${path}: expected lines of index<TAB>character; it has none.`);
  const length = [...byIndex.keys()].reduce((most, index) => Math.max(most, index)) + 1;
  return {
    characters: Array.from({ length }, (_, index) => byIndex.get(index) ?? UNUSED),
    fileOrder: [...lineOf.keys()],
  };
}

/** A table reader would trim a space and choke on a bare quote, and both are fair characters here. */
function characterIn(rest: string, delimiter: string): string | undefined {
  let end = rest.length;
  while (end > 1 && (rest[end - 1] === delimiter || rest[end - 1] === " ")) end--;
  const cell = rest.slice(0, end).trim();
  const unquoted = /^=?"(.+)"$/s.exec(cell)?.[1].replaceAll('""', '"');
  const forms = [rest.slice(0, end), unquoted ?? cell];
  return [...forms, forms[1].normalize("NFC")].find((form) => [...form].length === 1);
}

/** Whether a character has another meaning in labels or in lists of predictions. */
export function isReserved(character: string): boolean {
  return character === NULL_CHARACTER || character === UNUSED || /[\t\n\r]/.test(character);
}

/** A character with its code point, since many look alike. */
export function describeCharacter(character: string): string {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return `${JSON.stringify(character)} (U+${code})`;
}
