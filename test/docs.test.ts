import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { transformSync } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { linkProject, typeCheck } from "./support/user-project.js";

const pages = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith(".md"),
);
const blocks = pages.flatMap((page) =>
  [...readFileSync(page, "utf8").matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map(([, code], index) => ({
    name: `${page.replace(/\W/g, "-")}-${index + 1}`,
    code,
  })),
);
const project = mkdtempSync(join(tmpdir(), "treadle-docs-"));

beforeAll(() => {
  linkProject(project);
  for (const { name, code } of blocks) {
    mkdirSync(join(project, name));
    writeFileSync(join(project, name, "main.ts"), `${code}\nexport {};\n`);
    writeFileSync(
      join(project, name, "main.js"),
      transformSync(code, { loader: "ts", format: "esm", target: "node20" }).code,
    );
  }
});
afterAll(() => rmSync(project, { recursive: true, force: true }));

test("the code in the docs compiles against the built declarations", () => {
  expect(blocks.length).toBeGreaterThan(10);
  expect(typeCheck(project)).toBe("");
});

test.each(blocks)("$name runs", async ({ name }) => {
  const { stderr } = await promisify(execFile)(process.execPath, ["main.js"], { cwd: join(project, name) });
  expect(stderr).not.toMatch(/leaks tensors/);
});

test.each(pages)("the links of %s lead somewhere", (page) => {
  const links = [...readFileSync(page, "utf8").matchAll(/\]\((?!https?:|#)([^)#\s]+)/g)].map(([, link]) => link);
  expect(links.filter((link) => !existsSync(resolve(dirname(page), link)))).toEqual([]);
});
