import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { scratchDir } from "../../../../test/support/scratch.js";
import { loadConfig } from "./load-config.js";
import { applyOverride } from "./overrides.js";

/** Writes the files and gives the path of the first. */
function write(files) {
  const folder = scratchDir();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return join(folder, Object.keys(files)[0]);
}
const load = (files, ...set) => loadConfig(write(files), { set });
const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join("\n");

describe("formats", () => {
  const clean = { optimizer: { type: "AdamW", lr: 0.001 }, steps: 10_000, name: "café" };
  const yaml = "optimizer:\n  type: AdamW\n  lr: 1e-3\nsteps: 10000\nname: café\n";
  const json = JSON.stringify(clean, null, "\t");
  const code = `export default ${json}`;
  const utf16 = (text) => Buffer.from(`\uFEFF${text}`, "utf16le");

  test.each([
    ["a.yaml", "plain", yaml],
    ["A.YML", "with a BOM and CRLF", `\uFEFF${yaml.replaceAll("\n", "\r\n")}`],
    ["a.yaml", "in UTF-16", utf16(yaml)],
    ["a.yaml", "in Windows-1252", Buffer.from(yaml, "latin1")],
    ["a.yaml", "with no-break spaces", yaml.replaceAll(" ", "\u00a0")],
    ["a.yaml", "between markers", `---\n${yaml.replace("10000", "10_000 # long")}\n---\n`],
    ["a.yaml", "with a merge key", yaml.replace("type: AdamW", "<<: { type: AdamW, lr: 5 }")],
    ["a.json", "in UTF-16", utf16(json)],
    ["a.json", "with comments and a last comma", `// one\n${json.replace('é"', 'é", /* "two" */')}`],
    ["a.ts", "with a BOM", `\uFEFF${code} as object`],
    ["a.ts", "in UTF-16", utf16(code)],
    ["a.mjs", "with a top-level await", `export default await ${json}`],
    ["a.yaml", "indented with tabs", yaml.replaceAll("  ", "\t")],
    ["a.json", "in a Markdown fence", ["```json", json, "```", ""].join("\n")],
    ["a.js", "as a module", code],
    ["a.cjs", "as CommonJS", `module.exports = ${json}`],
  ])("%s %s", async (name, _, content) => {
    expect(await load({ [name]: content })).toEqual(clean);
  });

  test("any settings survive YAML and JSON", async () => {
    const word = fc.stringMatching(/^[a-z][\w :/#'"{}*-]{0,8}$/);
    const settings = fc.dictionary(
      word,
      fc.oneof(word, fc.integer(), fc.array(word), fc.dictionary(word, fc.boolean())),
    );
    const property = fc.asyncProperty(settings, async (own) => {
      expect(await load({ "a.yaml": stringify({ own }) })).toEqual({ own });
      expect(await load({ "a.json": `/**/${JSON.stringify({ own })}` })).toEqual({ own });
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });
});

describe("bases", () => {
  test("merge objects, replace the rest, and drop every _delete_", async () => {
    const config = await load({
      "a.yaml": `_base_: [base/b.json, base\\c.yaml]
optimizer: { lr: 2, betas: [1] }
scheduler: { _delete_: true, type: B }
fresh: { _delete_: true, list: [{ _delete_: true, x: 1 }] }
unset: { x: 1 }`,
      "base/b.json": '{ "_base_": "d.mjs", "optimizer": { "lr": 1, "betas": [3, 4] }, "unset": null }',
      "base/c.yaml": "scheduler: { type: A, gamma: 1 }",
      "base/d.mjs": 'export default { optimizer: { type: "SGD" } }',
    });
    expect(config).toEqual({
      optimizer: { type: "SGD", lr: 2, betas: [1] },
      scheduler: { type: "B" },
      fresh: { list: [{ x: 1 }] },
      unset: { x: 1 },
    });
  });

  test("fill templates, quoted or not, and references share nothing", async () => {
    const file = write({
      "run.yaml": `_base_: "{{fileDirname}}/b.yaml"
copy: {{_base_.data}}
first: "{{ _base_.data.sizes.0 }}"
runDir: {{fileDirname}}/{{fileBasenameNoExtension}}-{{_base_.data.sizes[1]}}{{fileExtname}}
prompt: "{{other}}"`,
      "b.yaml": "data: { sizes: [3, 4], from: {{fileBasename}} }",
    });
    expect(await loadConfig(file, { set: ["copy.sizes.0=9"] })).toEqual({
      data: { sizes: [3, 4], from: "b.yaml" },
      copy: { sizes: [9, 4], from: "b.yaml" },
      first: 3,
      runDir: `${dirname(file)}/run-4.yaml`,
      prompt: "{{other}}",
    });
  });

  test("imports add up, are loaded once, and lie beside the file that names them", async () => {
    const counted = "globalThis.loads = (globalThis.loads ?? 0) + 1;";
    const file = write({
      "a.yaml": "_base_: base/b.yaml\nimports: [./one.js, base/two.mjs]",
      "base/b.yaml": "imports: two.mjs\ndata: { train: { module: ./two.mjs } }",
      "one.ts": counted,
      "base/two.mjs": counted,
    });
    const [one, two] = ["one.ts", "base/two.mjs"].map((name) => join(dirname(file), name));
    expect(await loadConfig(file)).toEqual({ imports: [two, one], data: { train: { module: two } } });
    await loadConfig(file);
    expect(globalThis.loads).toBe(2);
  });

  test("ready items in code stay themselves, and their file joins the imports", async () => {
    const file = write({
      "a.yaml": "_base_: b.mjs\ndata: { batchSize: 2 }",
      "b.mjs": `export const hook = { name: "h", seen: [], afterStep() {} }, train = [{ text: "{{fileExtname}}" }];
        export default { hooks: [hook], data: { train } };`,
    });
    const config = await loadConfig(file);
    expect(config.imports).toEqual([join(dirname(file), "b.mjs")]);
    const { hook, train } = await import(config.imports[0]);
    expect(config.hooks[0]).toBe(hook);
    expect(config.data.train).toBe(train);

    const saved = { imports: config.imports, hooks: ["[h]"], data: { train: "[1 samples]" }, token: "[CLS]" };
    const again = await load({ "config.json": JSON.stringify(saved) });
    expect(again.hooks[0]).toBe(hook);
    expect(again.data.train).toBe(train);
    expect(again.token).toBe("[CLS]");
  });
});

test.each([
  ["1e-3", 0.001],
  ["-5", -5],
  ["TRUE", true],
  ["null", null],
  ["inf", Infinity],
  ["", ""],
  ["two words=it's", "two words=it's"],
  ['"007"', "007"],
  ["C:\\runs\\a", "C:\\runs\\a"],
  ["a,b c", ["a", "b c"]],
  ["[]", []],
  ["(1,)", [1]],
  [
    "[(1, 2), [x, 'y,z']],3",
    [
      [
        [1, 2],
        ["x", "y,z"],
      ],
      3,
    ],
  ],
  ["{type: StepLR, stepSize: 2, at: [1]}", { type: "StepLR", stepSize: 2, at: [1] }],
  ["(a|b)$", "(a|b)$"],
])("--set a.b=%s", (text, value) => {
  const config = { a: { keep: 1 } };
  applyOverride(config, `a.b=${text}`);
  expect(config).toEqual({ a: { keep: 1, b: value } });
});

test("no key reaches a prototype", async () => {
  const config = await load(
    { "a.yaml": "constructor: { prototype: { x: 1 } }" },
    "toString.y=1",
    "a.constructor.prototype.z=1",
  );
  expect(Object.keys(config)).toEqual(["constructor", "toString", "a"]);
  expect([{}.x, {}.toString.y, {}.z]).toEqual([undefined, undefined, undefined]);
});

const doubling = (count, body) =>
  Object.fromEntries(
    Array.from({ length: count + 1 }, (_, at) => [
      `${at}.yaml`,
      at < count ? `_base_: ${at + 1}.yaml\n${body}` : "a: x",
    ]),
  );

test.each(
  [
    [/a.yaml: line 2, column 1: the key "a" appears twice/, { "a.yaml": "a: 1\na: 2" }],
    [/line 2, column 1: Tabs/, { "a.yaml": "a:\n\tb: 2\n  c: 3" }],
    [/a.json: line 2/, { "a.json": '{ "a": 1,\n "b": [2 }' }],
    [/line 1.*python\/tuple/, { "a.yaml": "a: !!python/tuple [1]" }],
    [/a second document/, { "a.yaml": "a: 1\n---\nb: 1" }],
    [/spelling of a \{\{template/, { "a.yaml": "a: {{fileDirnam}}" }],
    [/expected settings.*got nothing/, { "a.yaml": "# empty" }],
    [/export default defineConfig/, { "a.mjs": "export const a = 1" }],
    [/ends in .yaml/, { "a.toml": "" }],
    [/b.yaml \(the _base_ of .*a.yaml\): there is no such file/, { "a.yaml": "_base_: b.yaml" }],
    [/cycle: .*a.yaml -> .*b.yaml -> .*a.yaml/, { "a.yaml": "_base_: b.yaml", "b.yaml": "_base_: a.yaml" }],
    [/b.yaml and c.yaml both set "x"/, { "a.yaml": "_base_: [b.yaml, c.yaml]", "b.yaml": "x: 1", "c.yaml": "x: 1" }],
    [/x: cannot merge an object over 1.*_delete_/, { "a.yaml": "_base_: b.yaml\nx: { y: 1 }", "b.yaml": "x: 1" }],
    [/no "epoch".*Did you mean "epochs"/, { "a.yaml": "_base_: b.yaml\nx: {{_base_.epoch}}", "b.yaml": "epochs: 1" }],
    [/finds no "constructor"/, { "a.yaml": "x: {{_base_.constructor}}" }],
    [/imports: found no file .*gone.ts/, { "a.yaml": "imports: ./gone.ts" }],
    [/--set a.2=1: a is a list of 2/, { "a.yaml": "a: [1, 2]" }, "a.2=1"],
    [/no list at b/, { "a.yaml": "a: 1" }, "b.0=1"],
    [/a is 1, which has no "b"/, { "a.yaml": "a: 1" }, "a.b=1"],
    [/expected key=value/, { "a.yaml": "a: 1" }, "a"],
    [/"]" is missing/, { "a.yaml": "a: 1" }, "a=[1,2"],
    [/__proto__/, { "a.yaml": "a: { __proto__: { x: 1 } }" }],
    [/__proto__/, { "a.json": '{ "__proto__": { "x": 1 } }' }],
    [/__proto__/, { "a.yaml": "a: 1" }, "__proto__.x=1"],
    [/__proto__/, { "a.yaml": "a: 1" }, "a={__proto__: {x: 1}}"],
    [/larger than 1 MiB/, { "a.yaml": `a: ${"x".repeat(2 ** 20)}` }],
    [/larger than 16 MiB/, { "a.json": " ".repeat(2 ** 24 + 1) }],
    [/deeper than 64/, { "a.yaml": `a: ${"[".repeat(500_000)}` }],
    [/deeper than 64/, { "a.json": `{"a":${"[".repeat(100_000)}${"]".repeat(100_000)}}` }],
    [/deeper than 64/, { "a.yaml": "a: 1" }, `a=${"[".repeat(99)}${"]".repeat(99)}`],
    [/contains itself/, { "a.yaml": "a: &a { b: *a }" }],
    [/more than 1000 aliases/, { "a.yaml": `a: &a 1\nb: [${"*a,".repeat(1001)}]` }],
    [/aliases expand/, { "a.yaml": `a0: &a0 [x]\n${lines(30, (at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]`)}` }],
    [/at most 100 files/, doubling(100, "")],
    [/expands to more than 2000000 values/, doubling(4, `a: [${"{{_base_.a}},".repeat(200)}]`)],
    [/more than 16 MiB of text/, doubling(4, `a: ${"{{_base_.a}}".repeat(200)}`)],
  ].map(([message, ...rest]) => ({ message, rest })),
)("refuses with $message", async ({ message, rest }) => {
  await expect(load(...rest)).rejects.toMatchObject({ name: "ConfigError", message: expect.stringMatching(message) });
});

test("an error in the user's code keeps its cause", async () => {
  const loading = load({ "a.yaml": "imports: b.mjs", "b.mjs": 'throw new RangeError("mine")' });
  await expect(loading).rejects.toMatchObject({
    message: expect.stringMatching(/b.mjs failed: mine/),
    cause: { name: "RangeError" },
  });
});
