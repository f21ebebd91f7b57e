import { createLogger, type Logger } from "../logging/logger.js";
import type { LogRecord, Writer, WriterContext } from "../storage/writer.js";

/** Sends a line for each record through the run's logger, and so to the console and `train.log`. */
export class ConsoleWriter implements Writer {
  #logger: Logger | undefined;

  constructor(readonly options: { digits: number; include?: string[] }) {}

  open({ logger }: WriterContext): void {
    this.#logger = logger;
  }

  write({ step, epoch, scalars }: LogRecord): void {
    const { digits, include } = this.options;
    const parts = Object.entries(scalars)
      .filter(([name]) => include?.some((start) => name.startsWith(start)) ?? true)
      .map(([name, value]) => `${name.replace(/\p{Cc}/gu, " ")} ${formatNumber(value, digits)}`);
    if (parts.length === 0) return;
    this.#logger ??= createLogger();
    this.#logger.info([`step ${step}`, `epoch ${epoch}`, ...parts].join("  "));
  }
}

function formatNumber(value: number, digits: number): string {
  if (Number.isSafeInteger(value) || !Number.isFinite(value)) return String(value);
  const size = Math.abs(value);
  return size >= 0.01 && size < 1e6 ? value.toFixed(digits) : value.toExponential(Math.max(0, digits - 1));
}
