import { ConfigError, z } from "treadle/core";
import { readText } from "treadle/data";
import { canonicalText, type OpenFormat, textProblem } from "../charset/text-format.js";
import { listProblems, warnOfRows } from "./samples.js";

/** Words, or the path of a file with one on each line. */
export const wordList = z.union([z.string().min(1), z.array(z.string()).min(1).readonly()]);

/** Leaves out the rows that have a problem, with a warning; if `strict`, or if no row is left, they are an error. */
export function soundRows<Row>(
  rows: readonly Row[],
  { problemOf, strict }: { problemOf(row: Row): string | undefined; strict: boolean },
): Row[] {
  const problems: string[] = [];
  const sound = rows.filter((row) => {
    const problem = problemOf(row);
    if (problem !== undefined) problems.push(problem);
    return problem === undefined;
  });
  if (rows.length === 0) throw new ConfigError("expected at least one row; there are none.");
  if (sound.length === 0 || (strict && problems.length > 0)) {
    throw new ConfigError(
      `${problems.length} of ${rows.length} rows cannot be used:${listProblems(problems)}\n` +
        "Correct or remove them, or change the model's charset or maxLength.",
    );
  }
  warnOfRows(problems, rows.length);
  return sound;
}

/** The canonical texts of a list of words. */
export function readWords(words: string | readonly string[], format: OpenFormat, strict: boolean): string[] {
  const isFile = typeof words === "string";
  const rows = (isFile ? readText(words).split("\n") : words)
    .map((word, at) => ({ at, text: canonicalText(isFile ? word.trim() : word, format) }))
    .filter(({ text }) => !isFile || text !== "");
  const problemOf = ({ at, text }: (typeof rows)[number]): string | undefined => {
    const problem = textProblem(text, format);
    return problem && `${isFile ? `${words}, line ${at + 1}` : `words[${at}]`}: ${problem}`;
  };
  return soundRows(rows, { problemOf, strict }).map(({ text }) => text);
}
