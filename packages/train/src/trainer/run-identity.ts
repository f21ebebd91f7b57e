import { ConfigError, type Logger } from "@treadle/core";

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
