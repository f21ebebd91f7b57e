import type { Hook as BaseHook } from "@treadle/core";
import "../checkpoint/index.js";
import { evaluator } from "./evaluator.js";
import { HOOKS } from "./hook.js";
import { logger } from "./logger.js";
import { timer } from "./timer.js";

/** The hooks around the user's. Those that a trainer has from an earlier `train` stay, with their state. */
export function defaultHooks(
  { evaluates, runDir }: { evaluates: boolean; runDir?: string },
  present: readonly BaseHook[],
): { first: BaseHook[]; last: BaseHook[] } {
  const keepOr = (fresh: { name: string }): BaseHook => present.find(({ name }) => name === fresh.name) ?? fresh;
  const checkpoint = runDir === undefined ? [] : [HOOKS.build({ type: "Checkpoint" })];
  return {
    first: [timer(), ...(evaluates ? [evaluator()] : [])].map(keepOr),
    last: [logger(), ...checkpoint].map(keepOr),
  };
}
