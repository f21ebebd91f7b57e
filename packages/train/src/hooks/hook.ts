import { HOOKS as BASE_HOOKS, type Hook as BaseHook, type HookTypes, type Registry } from "@treadle/core";
import type { Trainer } from "../trainer/trainer.js";

/**
 * A named part that the trainer calls as it runs. Every method is optional, may be async, and gets the trainer.
 *
 * ```text
 * beforeTrain, { beforeEpoch, { beforeStep, runStep, afterStep }, afterEpoch }, afterTrain
 * evaluate(): beforeEval, { afterEvalStep }, afterEval
 * ```
 */
export interface Hook<T = Trainer<unknown>> extends BaseHook<T> {}

/** The hooks that a config can name. It is the registry of `treadle/core`, typed for `Trainer`. */
export const HOOKS = BASE_HOOKS as unknown as Registry<Hook, HookTypes>;
