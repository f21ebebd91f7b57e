/** What is wrong with a checkpoint or a weight file. */
export type CheckpointProblem = "missing" | "damaged" | "newer-format" | "not-a-checkpoint" | "not-saved";

/** A checkpoint or a weight file cannot be read or written. `problem` tells the cases apart. */
export class CheckpointError extends Error {
  override readonly name = "CheckpointError";

  constructor(
    readonly problem: CheckpointProblem,
    readonly path: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function damaged(path: string, reason: string): CheckpointError {
  return new CheckpointError("damaged", path, `${path} is damaged: ${reason}.`);
}

export function isDamage(error: unknown): error is CheckpointError {
  return error instanceof CheckpointError && (error.problem === "damaged" || error.problem === "not-a-checkpoint");
}

/** The `code` of a system error, such as "ENOENT". */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
