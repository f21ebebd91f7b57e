import { ConfigError, parseOptions, z } from "treadle/core";
import { describeCharacter, isReserved, MAX_CHARACTERS, NULL_CHARACTER, readCharset, UNUSED } from "./read-charset.js";

/** 36 (a-z, 1-9, 0), 62 (0-9, A-Z, a-z), the path of a file of `index<TAB>character` lines, or the characters in order. */
export type Charset = 36 | 62 | string | { characters: string };

/** Options of {@link CharsetMapper}. */
export interface CharsetMapperOptions {
  /** Default 36. */
  charset?: Charset;
  /** The length that labels are padded to. Default 30. */
  maxLength?: number;
}

/** How far a list of labels is padded. */
export interface PaddingOptions {
  /** Default: the mapper's `maxLength`. */
  length?: number;
  /** Default true. */
  padding?: boolean;
}

export const charsetSchema = z.union([
  z.literal([36, 62]),
  z.string().min(1),
  z.strictObject({ characters: z.string().min(1) }),
]);

const mapperOptions = z.strictObject({ charset: charsetSchema.default(36), maxLength: z.int().positive().default(30) });

const DIGITS = "0123456789";
const LETTERS = "abcdefghijklmnopqrstuvwxyz";
const BUILT_IN = new Map([
  ["36", `${LETTERS}1234567890`],
  ["62", `${DIGITS}${LETTERS.toUpperCase()}${LETTERS}`],
]);

/** Turns text into labels and back, by Unicode code point. Label 0 is the null character, `░`: end token and padding. */
export class CharsetMapper {
  readonly nullCharacter: string = NULL_CHARACTER;
  readonly digits: string = DIGITS;
  /** The set's ASCII letters, in the order of its file. */
  readonly alphabets: string;
  /** The characters of labels 1, 2, 3... */
  readonly characters: string;
  /** The characters, and the null. */
  readonly numClasses: number;
  readonly maxLength: number;
  readonly #byLabel: readonly string[];
  readonly #byCharacter = new Map<string, number>();

  constructor(options: CharsetMapperOptions = {}) {
    const { charset, maxLength } = parseOptions(mapperOptions, options, "CharsetMapper");
    const listed = typeof charset === "object" ? charset.characters : BUILT_IN.get(String(charset));
    const { characters, fileOrder } =
      listed === undefined ? readCharset(String(charset)) : { characters: [...listed], fileOrder: [...listed] };
    if (characters.length > MAX_CHARACTERS) {
      throw new ConfigError(`charset: expected ${MAX_CHARACTERS} characters at most; got ${characters.length}.`);
    }
    for (const [index, character] of characters.entries()) {
      if (character === UNUSED) continue;
      if (isReserved(character) || this.#byCharacter.has(character)) {
        const problem = isReserved(character) ? "is reserved" : "comes twice";
        throw new ConfigError(`charset.characters: ${describeCharacter(character)} ${problem}. Remove it.`);
      }
      this.#byCharacter.set(character, index + 1);
    }
    this.#byCharacter.set(NULL_CHARACTER, 0);
    this.#byLabel = [NULL_CHARACTER, ...characters];
    this.characters = characters.join("");
    this.alphabets = fileOrder.filter((character) => /[a-z]/i.test(character)).join("");
    this.numClasses = this.#byLabel.length;
    this.maxLength = maxLength;
  }

  /** The labels of `digits`, unpadded. */
  get digitLabels(): number[] {
    return this.getLabels(this.digits, { padding: false });
  }

  /** The labels of `alphabets`, unpadded. */
  get alphabetLabels(): number[] {
    return this.getLabels(this.alphabets, { padding: false, caseSensitive: true });
  }

  /** Whether the set holds this character. The null is none of its characters. */
  has(character: string): boolean {
    return Boolean(this.#byCharacter.get(character));
  }

  /** Lower-cases unless `caseSensitive`, maps and pads. It never truncates; an unknown character is an error. */
  getLabels(text: string, options: PaddingOptions & { caseSensitive?: boolean } = {}): number[] {
    const { length, padding = true, caseSensitive = false } = options;
    if (typeof text !== "string") throw new TypeError(`getLabels: expected a string; got ${typeof text} ${text}.`);
    const labels = Array.from(caseSensitive ? text : text.toLowerCase(), (character) => {
      const label = this.#byCharacter.get(character);
      if (label !== undefined) return label;
      throw new RangeError(`${describeCharacter(character)} in ${JSON.stringify(text)} is outside the charset.`);
    });
    return padding ? this.padLabels(labels, length) : labels;
  }

  /** Pads, maps to characters, and with `trim` removes the nulls. */
  getText(labels: ArrayLike<number>, options: PaddingOptions & { trim?: boolean } = {}): string {
    const { length, padding = true, trim = false } = options;
    const characters = Array.from(padding ? this.padLabels(labels, length) : labels, (label) => {
      if (this.#byLabel[label] !== undefined) return this.#byLabel[label];
      throw new RangeError(`Expected a label from 0 to ${this.numClasses - 1}; got ${label}. Is the charset right?`);
    });
    return trim ? this.trim(characters.join("")) : characters.join("");
  }

  /** Removes every null character. It does not cut at the first. */
  trim(text: string): string {
    return text.replaceAll(NULL_CHARACTER, "");
  }

  /** Appends zeros up to `length`. */
  padLabels(labels: ArrayLike<number>, length: number = this.maxLength): number[] {
    const padded = Array.from(labels);
    while (padded.length < length) padded.push(0);
    return padded;
  }
}
