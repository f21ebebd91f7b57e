/** A test of one character, or `"*"` for any run of them. */
type Token = "*" | ((character: string) => boolean);

function tokenOf(text: string): Token {
  if (text === "*") return "*";
  if (text === "?") return () => true;
  if (!/^\[.+\]$/su.test(text)) return (character) => character === text;
  const negated = text[1] === "!";
  const ranges = [...text.slice(negated ? 2 : 1, -1).matchAll(/(.)(?:-(.))?/gsu)];
  return (character) => ranges.some(([, low, high = low]) => character >= low && character <= high) !== negated;
}

/** Whether a name matches a shell pattern of `*`, `?`, `[a-z]` and `[!a-z]`. No pattern takes over quadratic time. */
export function matchGlob(name: string, pattern: string): boolean {
  const characters = [...name];
  // matched[n]: the tokens so far match the first n characters.
  let matched = [true, ...characters.map(() => false)];
  for (const token of (pattern.match(/\[!?.[^\]]*\]|./gsu) ?? []).map(tokenOf)) {
    const before = matched;
    const first = before.indexOf(true);
    if (first < 0) return false;
    matched = before.map((_, at) =>
      token === "*" ? at >= first : at > 0 && before[at - 1] && token(characters[at - 1]),
    );
  }
  return matched[characters.length];
}
