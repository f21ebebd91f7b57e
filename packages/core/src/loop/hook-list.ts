import { ConfigError, describeValue, didYouMean, HookError, isPlainObject } from "../errors.js";
import type { Logger } from "../logging/logger.js";
import { copyState } from "./copy-state.js";
import { HOOKS, type Hook, type HookConfig, PHASES, type Phase, type State } from "./hook.js";
import { orderHooks } from "./order-hooks.js";
import type { Spans } from "./spans.js";

/** Hooks that a kind of trainer puts around the user's. */
export interface DefaultHooks {
  first: readonly Hook[];
  last: readonly Hook[];
}

type Method = (...args: unknown[]) => unknown;

/** A trainer's hooks: checked, in order, and called so that a failure names its hook. */
export class HookList {
  ordered: readonly Hook[] = [];
  #own: readonly Hook[] = [];
  #defaults: DefaultHooks = { first: [], last: [] };

  constructor(readonly spans: Spans) {}

  add(hooks: readonly (Hook | HookConfig)[]): void {
    if (!Array.isArray(hooks))
      throw new ConfigError(`hooks: expected a list; got ${describeValue(hooks)}. Write [hook].`);
    const own = [...this.#own];
    for (const given of hooks) {
      const path = `hooks[${own.length}]`;
      const literal = isPlainObject(given) && "name" in given && !("type" in given);
      const hook = check(literal ? given : HOOKS.build(given, undefined, path), path);
      if (own.some(({ name }) => name === hook.name)) {
        throw new ConfigError(`${path}: two hooks are named "${hook.name}". Give each its own \`name\`.`);
      }
      own.push(hook);
    }
    this.#arrange(own, this.#defaults);
  }

  setDefaults(defaults: DefaultHooks): void {
    this.#arrange(this.#own, defaults);
  }

  /** Warns of what is allowed but is probably a slip: an absent name in `before` or `after`, a misspelt method. */
  review(logger: Logger): void {
    const names = [...this.ordered.map(({ name }) => name), ...HOOKS.names()];
    for (const hook of this.#own) {
      for (const other of [...(hook.before ?? []), ...(hook.after ?? [])].filter((name) => !names.includes(name))) {
        logger.warn(`Hook "${hook.name}" is ordered against "${other}", which is not here.${didYouMean(other, names)}`);
      }
      for (const key of [...Object.keys(hook), ...Object.getOwnPropertyNames(Object.getPrototypeOf(hook) ?? {})]) {
        if (
          /^(before|after)./.test(key) &&
          !PHASES.includes(key as Phase) &&
          typeof Reflect.get(hook, key) === "function"
        ) {
          logger.warn(
            `Hook "${hook.name}" has a method ${key}, which the trainer never calls.${didYouMean(key, PHASES)}`,
          );
        }
      }
    }
  }

  async call(phase: Phase, ...args: unknown[]): Promise<void> {
    for (const hook of this.ordered) {
      const result = hook[phase] && this.invoke(hook, phase, args);
      // Most hooks are synchronous, and an `await` for each would cost more than they do.
      if (result instanceof Promise) await result;
    }
  }

  /** Calls `beforeTrain`, also of the hooks that are added meanwhile. */
  async begin(trainer: unknown): Promise<void> {
    const begun = new Set<Hook>();
    const next = (): Hook | undefined => this.ordered.find((hook) => !begun.has(hook));
    for (let hook = next(); hook; hook = next()) {
      begun.add(hook);
      if (hook.beforeTrain) await this.invoke(hook, "beforeTrain", [trainer]);
    }
  }

  invoke(hook: Hook, method: Phase | "stateDict" | "loadStateDict", args: unknown[]): unknown {
    const fail = (error: unknown): never => {
      throw error instanceof HookError ? error : new HookError(hook.name, method, error);
    };
    try {
      return this.spans.run(`${hook.name}.${method}`, () => {
        const result = (hook[method] as Method | undefined)?.apply(hook, args);
        return isThenable(result) ? Promise.resolve(result).catch(fail) : result;
      });
    } catch (error) {
      return fail(error);
    }
  }

  async stateDict(): Promise<State> {
    const states: [string, unknown][] = [];
    for (const hook of this.ordered)
      if (hook.stateDict) states.push([hook.name, await this.invoke(hook, "stateDict", [])]);
    return Object.fromEntries(states);
  }

  /** Gives back the names of saved states that no hook took. */
  async loadStateDict(states: State): Promise<string[]> {
    const takers = this.ordered.filter((hook) => hook.loadStateDict && Object.hasOwn(states, hook.name));
    for (const hook of takers) await this.invoke(hook, "loadStateDict", [copyState(states[hook.name])]);
    return Object.keys(states).filter((name) => !takers.some((hook) => hook.name === name));
  }

  #arrange(own: readonly Hook[], defaults: DefaultHooks): void {
    const replace = (hooks: readonly Hook[]): Hook[] =>
      hooks.map((hook) => own.find(({ name }) => name === hook.name) ?? hook);
    const [first, last] = [replace(defaults.first), replace(defaults.last)];
    const middle = own.filter((hook) => !first.includes(hook) && !last.includes(hook));
    this.ordered = orderHooks([...first, ...middle, ...last]);
    this.#own = own;
    this.#defaults = defaults;
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

function check(value: unknown, path: string): Hook {
  if (typeof value !== "object" || value === null) {
    throw new ConfigError(
      `${path}: expected a hook or { type, ...options }; got ${describeValue(value)}. Pass an instance, not its class.`,
    );
  }
  const hook = value as Hook;
  if (typeof hook.name !== "string" || hook.name === "") {
    throw new ConfigError(`${path}.name: expected a string; got ${describeValue(hook.name)}. Every hook needs a name.`);
  }
  for (const key of ["before", "after"] as const) {
    if (hook[key] !== undefined && !(Array.isArray(hook[key]) && hook[key].every((name) => typeof name === "string"))) {
      throw new ConfigError(`${path}.${key}: expected a list of hook names; got ${describeValue(hook[key])}.`);
    }
  }
  for (const phase of PHASES) {
    if (hook[phase] !== undefined && typeof hook[phase] !== "function") {
      throw new ConfigError(`${path}.${phase}: expected a function; got ${describeValue(hook[phase])}.`);
    }
  }
  return hook;
}
