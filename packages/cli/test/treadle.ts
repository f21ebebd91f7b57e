import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { scratchDir } from "../../../test/support/scratch.js";

export const root = fileURLToPath(new URL("../../..", import.meta.url));

/** A copy of the sample project, with no Treadle installed near it, and the built command to run there. */
export function openProject() {
  const folder = scratchDir();
  cpSync(fileURLToPath(new URL("project", import.meta.url)), folder, { recursive: true });
  const treadle = (...words) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [join(root, "dist/cli.js"), ...words], {
      cwd: folder,
      encoding: "utf8",
      env: { ...process.env, TREADLE_LOG_LEVEL: "warn" },
    });
    return { status, stdout: stdout.replaceAll("\r", ""), stderr };
  };
  return { folder, treadle };
}

/**
 * The slope starts 2 from its goal, and step n closes 1 / 2n of the gap. So the losses are 4, 1, 0.75², 0.625²,
 * which only the project's own trainer, optimizer and schedule give together.
 */
export const shouts = ["hey 1 0.500 4.0000\n", "hey 2 0.250 1.0000\n", "hey 3 0.167 0.5625\n"];
