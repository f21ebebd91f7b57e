import type { Document, ScalarTag } from "yaml";
import { ConfigError, messageOf } from "../errors.js";
import { LIMITS } from "./limits.js";
import { mapTree } from "./map-tree.js";
import { TEMPLATE } from "./templates.js";

const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g;

/** Numbers as Python and JavaScript write them, which YAML 1.2 would leave as text: `10_000`, `Infinity`, `NaN`. */
const codeNumbers: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  test: /^(?:[-+]?(?:[1-9]\d{0,2}(?:_\d{3})+(?:\.\d+)?|Infinity)|NaN)$/,
  resolve: (text) => Number(text.replaceAll("_", "")),
};

/** Reads JSON; comments and trailing commas are allowed. */
export async function parseJson(text: string): Promise<unknown> {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (text.length > LIMITS.yamlBytes) throw new ConfigError(messageOf(error));
  }
  // JSON is YAML, whose parser is more lenient and names the line of a mistake.
  const blank = (token: string): string => (token.startsWith("/") ? token.replace(/[^\n]/g, " ") : token);
  return parseYaml(text.replace(STRING_OR_COMMENT, blank));
}

/** Reads YAML 1.2 with merge keys. Templates need no quotes. */
export async function parseYaml(source: string): Promise<unknown> {
  if (Buffer.byteLength(source) > LIMITS.yamlBytes) {
    throw new ConfigError(`it is larger than ${LIMITS.yamlBytes / 2 ** 20} MiB. Keep data in files of its own.`);
  }
  const yaml = await import("yaml");
  // YAML forbids tabs, since their width is in doubt beside spaces. Alone they can mean only one thing.
  const spaced = /^ +\S/m.test(source) ? source : source.replace(/^\t+/gm, (tabs) => "  ".repeat(tabs.length));
  const text = spaced
    // Text pasted from a web page is indented with no-break spaces, which would silently become part of a key.
    .replace(/^[ \u00a0]+|(?<=:|^ *-)\u00a0+/gm, (spaces) => " ".repeat(spaces.length))
    // Braces would open a mapping, so private-use characters stand in for them during the parse.
    .replace(TEMPLATE, (template) => `\ue000\ue000${template.slice(2, -2)}\ue001\ue001`);
  const lines = new yaml.LineCounter();
  lines.addNewLine(0);
  const fail = (offset: number, problem: string): never => {
    const { line, col } = lines.linePos(offset);
    throw new ConfigError(`line ${line}, column ${col}: ${problem.replace(/\.$/, "")}.`);
  };

  const parser = new yaml.Parser(lines.addNewLine);
  const tokens = [];
  for (const lexeme of new yaml.Lexer().lex(text)) {
    tokens.push(...parser.next(lexeme));
    if (parser.stack.length > LIMITS.depth + 2) fail(parser.offset, `it nests deeper than ${LIMITS.depth} levels`);
  }
  tokens.push(...parser.end());

  // The library's own check for repeated keys takes quadratic time.
  const options = { merge: true, uniqueKeys: false, resolveKnownTags: false, customTags: [codeNumbers] };
  const documents: Document.Parsed[] = [];
  for (const document of new yaml.Composer(options).compose(tokens, true, text.length)) {
    const [problem] = [...document.errors, ...document.warnings];
    if (problem) fail(problem.pos[0], problem.message);
    const { contents } = document;
    if (contents && !(yaml.isScalar(contents) && contents.value === null)) documents.push(document);
  }
  if (documents.length > 1) fail(documents[1].range[0], "a second document starts here, and a config is one");
  if (documents.length === 0) return undefined;

  let aliases = 0;
  yaml.visit(documents[0], {
    Alias(_, alias) {
      if (++aliases > LIMITS.aliases) fail(alias.range?.[0] ?? 0, `it has more than ${LIMITS.aliases} aliases`);
    },
    Map(_, map) {
      const seen = new Set<string>();
      for (const { key } of map.items) {
        const offset = (yaml.isNode(key) ? key : map).range?.[0] ?? 0;
        if (yaml.isCollection(key)) fail(offset, "a key must be plain text. Check the spelling of a {{template}}");
        if (!yaml.isScalar(key) || typeof key.value === "symbol") continue;
        if (seen.has(String(key.value))) fail(offset, `the key "${key.value}" appears twice. Remove one`);
        seen.add(String(key.value));
      }
    },
  });
  let tree: unknown;
  try {
    tree = documents[0].toJS({ maxAliasCount: LIMITS.aliases + 1 });
  } catch (error) {
    const excessive = /Excessive alias/.test(messageOf(error));
    throw new ConfigError(excessive ? `its aliases expand more than ${LIMITS.aliases} times.` : messageOf(error));
  }
  return mapTree(tree, (value) =>
    typeof value === "string" ? value.replaceAll("\ue000\ue000", "{{").replaceAll("\ue001\ue001", "}}") : value,
  );
}
