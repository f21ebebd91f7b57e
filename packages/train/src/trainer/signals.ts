import { constants } from "node:os";
import { isMainThread } from "node:worker_threads";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGUSR1"] as const;

/** One Ctrl-C under `npm run` arrives twice, from the terminal and from npm, within this time. */
const ECHO_MS = 50;

/** Turns the first signal into a request to stop. A second Ctrl-C ends the process at once. */
export class SignalWatch {
  /** What the process should end with, once a signal has come: 128 plus its number. */
  exitCode: number | undefined;
  #interruptedAt: number | undefined;

  readonly #listener = (signal: (typeof SIGNALS)[number]): void => {
    const code = 128 + constants.signals[signal];
    if (signal === "SIGINT") {
      this.#interruptedAt ??= performance.now();
      if (performance.now() - this.#interruptedAt > ECHO_MS) process.exit(code);
    }
    if (this.exitCode !== undefined) return;
    this.exitCode = code;
    this.onSignal(signal);
  };

  constructor(readonly onSignal: (signal: string) => void) {
    for (const signal of supported()) process.on(signal, this.#listener);
  }

  remove(): void {
    for (const signal of supported()) process.off(signal, this.#listener);
  }
}

function supported(): (typeof SIGNALS)[number][] {
  return isMainThread ? SIGNALS.filter((signal) => signal in constants.signals) : [];
}
