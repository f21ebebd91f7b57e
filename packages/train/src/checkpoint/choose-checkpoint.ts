import { existsSync } from "node:fs";
import { join } from "node:path";
import { CheckpointError, isDamage } from "./checkpoint-error.js";
import { bestScores, CheckpointFolder, damageAmong, fileNameOf, isFolder } from "./checkpoint-folder.js";
import { SafetensorsFile } from "./safetensors-file.js";

/** Which checkpoint of a run folder: the newest sound one, the best, the best by a named metric, or a step's. */
export type CheckpointChoice = "newest" | "best" | `best:${string}` | number;

export const isBestChoice = (choice: unknown): choice is "best" | `best:${string}` =>
  typeof choice === "string" && /^best(:.+)?$/.test(choice);

/**
 * Gives `read` the file at `path`, or the chosen checkpoint when `path` is a run folder or its `checkpoints` folder.
 * A damaged candidate goes to `onDamage`, and the one before is tried. When none is left, that is an error.
 */
export function withCheckpoint<Result>(
  path: string,
  { choice, onDamage }: { choice?: CheckpointChoice; onDamage(damage: CheckpointError): void },
  read: (file: SafetensorsFile) => Result,
): Result {
  if (!isFolder(path)) return SafetensorsFile.with(path, read);
  const ofRun = CheckpointFolder.ofRun(path);
  const folder = isFolder(ofRun.path) ? ofRun : new CheckpointFolder(path);
  if (typeof choice === "number") return SafetensorsFile.with(pathOfStep(folder, choice), read);

  const faults: CheckpointError[] = [];
  const candidates = isBestChoice(choice) ? bestCandidates(folder, choice.slice(5), faults) : folder.list();
  for (const candidate of candidates) {
    let result: Result;
    try {
      result = SafetensorsFile.with(candidate.path, read);
    } catch (error) {
      if (!isDamage(error)) throw error;
      faults.push(error);
      continue;
    }
    for (const fault of faults) onDamage(fault);
    return result;
  }
  const kind = isBestChoice(choice) ? `"${choice}" checkpoint` : "checkpoint";
  if (faults.length > 0) {
    const wayOut = "Restore one from a backup, or move them away to start afresh.";
    const lines = [`${folder.path} holds no sound ${kind}. ${wayOut}`, ...faults.map(({ message }) => message)];
    throw new CheckpointError("damaged", folder.path, lines.join("\n"));
  }
  const hint = isBestChoice(choice) ? " The Checkpoint hook keeps one when it is given `best: { metric, mode }`." : "";
  throw new CheckpointError("missing", folder.path, `${path} holds no ${kind}.${hint}`);
}

function pathOfStep(folder: CheckpointFolder, step: number): string {
  const path = join(folder.path, fileNameOf(step));
  if (existsSync(path)) return path;
  const steps = folder.list().map((entry) => entry.step);
  const others = steps.length > 0 ? `The newest there are steps ${steps.slice(0, 10).join(", ")}.` : "It holds none.";
  throw new CheckpointError("missing", path, `${folder.path} holds no checkpoint of step ${step}. ${others}`);
}

/** The files that were the best by `metric` when they were saved, newest and so best first. */
function bestCandidates(folder: CheckpointFolder, metric: string, faults: CheckpointError[]): { path: string }[] {
  const entries = folder.scan();
  faults.push(...damageAmong(entries));
  const wanted = bestScores(entries).find((best) => metric === "" || best.metric === metric.replace(/^val\//, ""));
  return entries.filter(({ summary }) =>
    summary?.best.some(
      (best) => best.metric === wanted?.metric && best.mode === wanted.mode && best.step === summary.step,
    ),
  );
}
