/** What a config may ask of the loader. Anything past these is refused. */
export const LIMITS = {
  /** YAML, and JSON that needs the lenient parser. */
  yamlBytes: 2 ** 20,
  fileBytes: 16 * 2 ** 20,
  depth: 64,
  /** Uses of one YAML anchor, counting those inside other aliases. */
  aliases: 1000,
  /** Values in one file once aliases and references are expanded; a string counts one for each 16 characters. */
  values: 2_000_000,
  /** Files that one config reads through `_base_`. */
  files: 100,
} as const;
