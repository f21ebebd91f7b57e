import { inspect } from "node:util";

/** The command line itself is wrong. */
export class UsageError extends Error {}

/**
 * Prints why a command failed and gives its exit code: 2 for a wrong command line, else 1. A mistake in the user's
 * input needs no stack; anything else gets one, with its causes.
 */
export function reportFailure(error: unknown): number {
  if (error instanceof UsageError) {
    console.error(`treadle: ${error.message}\nSee "treadle --help", or "treadle <command> --help".`);
    return 2;
  }
  console.error(`treadle: ${explainsItself(error) && !process.env.TREADLE_DEBUG ? error.message : inspect(error)}`);
  return 1;
}

/** Errors are told by name, so that printing help does not load the library. */
function explainsItself(error: unknown): error is Error {
  if (!(error instanceof Error)) return false;
  if (error.name === "HookError") return explainsItself(error.cause);
  return /^(Config|Checkpoint|Engine)Error$/.test(error.name) || "syscall" in error;
}
