import { ConfigError } from "@treadle/core";

/** What the numbers in a dataset's samples stand for, where it says so. */
export interface Named {
  classes?: unknown;
  features?: unknown;
}

/** Refuses validation data whose numbers stand for other classes or features than those of the training data. */
export function checkSameNames(train: object, val: object, path: string): void {
  const plain = (name: unknown): string =>
    String(name)
      .toLowerCase()
      .replace(/[\s_.-]+/g, "");
  for (const key of ["classes", "features"] as const) {
    const [expected, found] = [(train as Named)[key], (val as Named)[key]];
    if (!Array.isArray(expected) || !Array.isArray(found)) continue;
    // Classes that validation lacks do no harm at the end of the list.
    const length = key === "classes" ? found.length : Math.max(found.length, expected.length);
    for (let at = 0; at < length; at++) {
      if (plain(found[at]) === plain(expected[at])) continue;
      const [here, there] = [found[at], expected[at]].map((name) => JSON.stringify(name) ?? "nothing");
      throw new ConfigError(
        `${path}: number ${at} of its ${key} is ${here}, but ${there} in the training data. ` +
          `Give both datasets the same list as their option \`${key}\`.`,
      );
    }
  }
}
