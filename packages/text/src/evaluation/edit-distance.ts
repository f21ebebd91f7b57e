import { distance } from "fastest-levenshtein";

const SURROGATE = /[\ud800-\udfff]/;

/** The Levenshtein distance by code point. */
export function editDistance(one: string, other: string): number {
  if (!SURROGATE.test(one + other)) return distance(one, other);
  // The library counts UTF-16 units, so each character is renamed to a single one.
  const units = new Map([...new Set([...one, ...other])].map((character, at) => [character, String.fromCharCode(at)]));
  const rename = (text: string): string => Array.from(text, (character) => units.get(character)).join("");
  return distance(rename(one), rename(other));
}
