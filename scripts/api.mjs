// `npm run api` records the public API of the built package in docs/api/. With `--check` it only compares.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ts } from "ts-morph";
import { installAndBuild, root } from "./project.mjs";

installAndBuild();
const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const entries = Object.entries(exports).flatMap(([key, { types }]) =>
  types ? [[key.replace(".", "treadle"), join(root, types)]] : [],
);
const options = { module: ts.ModuleKind.NodeNext, noLib: true, types: [] };
const host = {
  ...ts.sys,
  getDefaultLibFileName: () => "",
  getCanonicalFileName: (name) => name,
  getNewLine: () => "\n",
  useCaseSensitiveFileNames: () => true,
};
const isOurs = (file) => file.startsWith(join(root, "dist"));
host.getSourceFile = (file, version) =>
  isOurs(file) ? ts.createSourceFile(file, readFileSync(file, "utf8"), version, true) : undefined;
const program = ts.createProgram(
  entries.map(([, file]) => file),
  options,
  host,
);
const checker = program.getTypeChecker();
const printer = ts.createPrinter({ removeComments: true });
const problems = [];

const target = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
const declarationsOf = (symbol) =>
  (symbol.declarations ?? []).filter((node) => !ts.isSourceFile(node) && !ts.isTypeParameterDeclaration(node));
const statementOf = (node) => (ts.isVariableDeclaration(node) ? node.parent.parent : node);
const print = (symbol) =>
  declarationsOf(symbol)
    .map((node) =>
      printer
        .printNode(ts.EmitHint.Unspecified, statementOf(node), node.getSourceFile())
        .replace(/^(export )?(declare )?/, ""),
    )
    .sort();

/** Types that an export mentions are part of the promise too, even when they have no export of their own. */
function mentioned(symbol, found) {
  const visit = (node) => {
    const name =
      node.typeName ??
      node.exprName ??
      node.qualifier ??
      (ts.isExpressionWithTypeArguments(node) ? node.expression : undefined);
    const used = name && checker.getSymbolAtLocation(name);
    if (used && !found.has(target(used))) mentioned(target(used), found.add(target(used)));
    ts.forEachChild(node, visit);
  };
  for (const node of declarationsOf(symbol)) visit(node);
  return found;
}

const printed = new Set();
// The main entry comes after the two that it contains, so that each declaration stands once.
const order = ["treadle/core", "treadle/data", "treadle"];
const rank = ([name]) => (order.includes(name) ? order.indexOf(name) : order.length);
for (const [entry, file] of entries.sort((a, b) => rank(a) - rank(b))) {
  const symbols = checker
    .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const targets = symbols.map(target);
  for (const symbol of targets) {
    const nodes = declarationsOf(symbol);
    if (nodes.length > 0 && !nodes.some((node) => statementOf(node).jsDoc))
      problems.push(`${entry}: ${symbol.name} has no doc comment.`);
  }
  const found = targets.reduce((all, symbol) => mentioned(symbol, all), new Set(targets));
  const fresh = [...found].filter((symbol) => !printed.has(symbol) && printed.add(symbol));
  const text = [
    `Exports of "${entry}":`,
    ...symbols.map(({ name }) => `  ${name}`),
    "",
    ...fresh.flatMap(print),
    "",
  ].join("\n");
  for (const line of text.split("\n"))
    if (/\bany\b/.test(line.replace(/"[^"]*"/g, ""))) problems.push(`${entry}: \`any\` in ${line.trim()}`);

  const report = join(root, "docs/api", `${entry.replace("/", "-")}.txt`);
  if (!process.argv.includes("--check")) {
    mkdirSync(join(root, "docs/api"), { recursive: true });
    writeFileSync(report, text);
  } else if (!existsSync(report) || readFileSync(report, "utf8") !== text) {
    problems.push(`${entry} differs from its record. If nothing was removed or changed, run \`npm run api\`.`);
  }
}
if (problems.length > 0) console.error([...new Set(problems)].join("\n"));
process.exitCode = problems.length > 0 ? 1 : 0;
