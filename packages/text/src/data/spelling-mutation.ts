import { type Rng, randomInteger, shuffle } from "treadle/data";

/** The chance of at most 0, 1 and 2 changes; otherwise there are 3. */
const CHANGES = [0.7, 0.85, 0.95];

/**
 * Misspells a text: up to three of its characters are replaced by one of `letters`, get one before them, or are
 * dropped. Texts that are at least half digits, and characters that are neither letters nor digits, stay as they are.
 */
export function mutateSpelling(
  text: string,
  { letters, maxLength }: { letters: readonly string[]; maxLength: number },
  rng: Rng,
): string {
  const characters = [...text];
  const { length } = characters;
  const digits = characters.filter((character) => /\p{Nd}/u.test(character)).length;
  if (2 * digits >= length || letters.length === 0) return text;
  const cap = length === 1 ? 0 : length <= 4 ? 1 : length >> 1;
  const draw = rng();
  const changes = Math.min(cap, CHANGES.filter((chance) => draw >= chance).length);
  if (changes === 0) return text;
  const chosen = shuffle(rng, [...characters.keys()]).slice(0, changes);
  const mutated = characters.flatMap((character, at) => {
    if (!chosen.includes(at) || !/[\p{L}\p{Nd}]/u.test(character)) return [character];
    const [kind, letter] = [rng(), letters[randomInteger(rng, 0, letters.length)]];
    return kind < 0.7 ? [letter] : kind < 0.85 ? [letter, character] : [];
  });
  return mutated.slice(0, maxLength).join("") || text;
}
