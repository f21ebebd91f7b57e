import { ConfigError, type Logger } from "@treadle/core";
import type { EngineInfo } from "@treadle/engine";
import type { Trainer } from "./trainer.js";

/** The settings that decide which samples each step sees, saved so that a resume can notice a change. */
export interface RunIdentity {
  seed: number;
  batchSize: number | undefined;
  shuffle: boolean;
  dropLast: boolean;
  samples: number | undefined;
  totalSteps: number | undefined;
  worldSize: number;
}

export function identify(
  { options, seed, totalSteps, worldSize }: Trainer<unknown>,
  samples: number | undefined,
): RunIdentity {
  const { batchSize, shuffle = true, dropLast = false } = options.data ?? {};
  return { seed, batchSize, shuffle, dropLast, samples, totalSteps, worldSize };
}

/** The line that opens a run's log. */
export function describeRun(
  { optimizers, totalSteps, epochs, worldSize, seed }: Trainer<unknown>,
  engine: EngineInfo,
): string {
  const trained = Object.values(optimizers).flatMap(({ parameters }) =>
    parameters.filter(({ trainable }) => trainable),
  );
  const count = trained.reduce((sum, { variable }) => sum + variable.size, 0).toLocaleString("en-US");
  const length = totalSteps === undefined ? `${epochs} epochs` : `${totalSteps} steps`;
  const processes = worldSize > 1 ? ` in ${worldSize} processes` : "";
  return `Training ${count} parameters for ${length} on the ${engine.name} engine (${engine.device})${processes}, with seed ${seed}.`;
}

const FIXED = {
  seed: "seed",
  batchSize: "data.batchSize",
  shuffle: "data.shuffle",
  dropLast: "data.dropLast",
  samples: "the length of data.train",
} as const;

/** Refuses a change that would make the saved position in the data mean something else, and logs those that do not. */
export function compareRuns(saved: RunIdentity, now: RunIdentity, logger: Logger): void {
  for (const [key, label] of Object.entries(FIXED) as [keyof typeof FIXED, string][]) {
    if (saved[key] === now[key]) continue;
    throw new ConfigError(
      `Cannot resume: ${label} was ${saved[key]} and is now ${now[key]}. Put it back, ` +
        "or start a new run from the weights alone with the option `weights`.",
    );
  }
  if (saved.totalSteps !== now.totalSteps) {
    logger.info(
      `The run's length changes from ${saved.totalSteps} to ${now.totalSteps} steps; the schedule is recomputed for the new length.`,
    );
  }
  if (saved.worldSize !== now.worldSize)
    logger.info(`The run was saved on ${saved.worldSize} processes, and goes on with ${now.worldSize}.`);
}
