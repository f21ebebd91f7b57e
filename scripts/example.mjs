// `npm run example -- NAME [options]`: runs examples/NAME/main.ts against the built package.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { installAndBuild, root } from "./project.mjs";

const examples = join(root, "examples");
const names = readdirSync(examples).filter((name) => existsSync(join(examples, name, "main.ts")));
const [name, ...options] = process.argv.slice(2);
if (!names.includes(name)) {
  console.error(`${name ? `No example is named "${name}". ` : ""}Usage: npm run example -- NAME [--run-dir DIR]`);
  console.error(`NAME is one of ${names.join(", ")}.`);
  process.exit(2);
}

installAndBuild();
// npm moves to the project's root; paths in the options are relative to where the user typed them.
process.chdir(process.env.INIT_CWD ?? ".");
const main = join(examples, name, "main.ts");
process.argv = [process.execPath, main, ...options];
// Without the project's tsconfig, "treadle" is the built package, as it is for users.
(await import("tsx/esm/api")).register({ tsconfig: false });
await import(pathToFileURL(main).href);
