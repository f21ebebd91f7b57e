import type { Graph } from "../graph/term.js";
import { type Runtime, TensorFlowError } from "../runtime/runtime.js";
import { graphOf, plan } from "./plan.js";
import { SequenceCache, SequenceKey } from "./sequence-cache.js";
import { describe, type Signature, type TensorSpec } from "./signature.js";
import { type Call, Value } from "./value.js";
import type { ValueStore } from "./value-store.js";

/** The cache holds functions of this many calls in all. */
const CACHED_CALLS = 200_000;
/** What a function costs to keep beyond its calls, counted in calls. */
const FUNCTION_WEIGHT = 100;

/** Holds the kernel calls that have not run yet, and runs them as one cached function. */
export class Recorder {
  /** Told of every function that runs, and whether it had to be built first. */
  onRun: ((calls: readonly Call[], built: boolean) => void) | undefined;
  readonly #runtime: Runtime;
  readonly #store: ValueStore;
  readonly #optimize: (graph: Graph) => Graph;
  readonly #functions: SequenceCache<string>;
  readonly #key = new SequenceKey();
  #calls: Call[] = [];
  #held: Value[] = [];

  constructor(runtime: Runtime, store: ValueStore, optimize: (graph: Graph) => Graph) {
    this.#runtime = runtime;
    this.#store = store;
    this.#optimize = optimize;
    this.#functions = new SequenceCache(CACHED_CALLS, (name) => runtime.remove(name));
  }

  get pendingCalls(): number {
    return this.#calls.length;
  }

  get cachedFunctions(): number {
    return this.#functions.size;
  }

  /** Notes a call, and gives the values that it will compute. */
  record(signature: Signature, inputs: readonly Value[]): Value[] {
    for (const input of inputs) {
      if (input.failure) throw input.failure;
      if (input.pending || input.held) continue;
      input.held = true;
      this.#held.push(input);
    }
    const outputs = (signature.outputs as TensorSpec[]).map(({ shape, dtype }) => new Value(shape, dtype));
    for (const output of outputs) output.pending = true;
    this.#calls.push({ signature, inputs, outputs });
    return outputs;
  }

  /** Computes every pending value that a tensor still refers to. */
  flush(): void {
    if (this.#calls.length === 0) return;
    const [calls, held] = [this.#calls, this.#held];
    this.#calls = [];
    this.#held = [];
    try {
      this.#run(calls, isReferenced);
    } catch (error) {
      const failure = this.#runOneByOne(calls);
      // If each call runs alone, the fault lay in running them together, and the values are good.
      if (failure) throw failure;
      if (process.env.TREADLE_STRICT_FUNCTIONS) throw error;
    } finally {
      for (const value of held) {
        value.held = false;
        if (value.refCount === 0) this.#store.free(value);
      }
    }
  }

  #run(recorded: readonly Call[], wanted: (value: Value) => boolean): void {
    const made = plan(recorded, wanted, this.#key);
    if (made.results.length === 0) return;
    let name = this.#functions.get(this.#key);
    const built = name === undefined;
    if (name === undefined) {
      name = this.#runtime.define(this.#optimize(graphOf(made)));
      this.#functions.add(this.#key, name, made.calls.length + FUNCTION_WEIGHT);
    }
    const handles = this.#runtime.call(name, this.#store.handles(made.arguments), made.results.length);
    for (let index = 0; index < handles.length; index++) {
      made.results[index].handle = handles[index];
      made.results[index].pending = false;
    }
    this.onRun?.(made.calls, built);
  }

  /** Finds the call at fault. Only the values that depend on it are lost: using one throws the same error. */
  #runOneByOne(recorded: readonly Call[]): Error | undefined {
    const { calls } = plan(recorded, isReferenced, this.#key);
    const lastReader = new Map(calls.flatMap((call) => call.inputs.map((input) => [input, call] as const)));
    let first: Error | undefined;
    for (const call of calls) {
      const failure = call.inputs.find((input) => input.failure)?.failure ?? this.#attempt(call);
      first ??= failure;
      for (const output of call.outputs) Object.assign(output, { failure, pending: false });
      for (const value of [...call.inputs, ...call.outputs]) {
        if (value.refCount === 0 && (lastReader.get(value) ?? call) === call) this.#store.free(value);
      }
    }
    return first;
  }

  #attempt(call: Call): Error | undefined {
    try {
      this.#run([call], () => true);
      return undefined;
    } catch (cause) {
      const message = (cause as Error).message;
      const reason = cause instanceof TensorFlowError ? withoutNodeNames(message) : message;
      return new Error(
        `${describe(call.signature)} failed on the native engine: ${reason}\n` +
          "With TREADLE_OP_BY_OP=1 each op runs at once, and this error's stack leads to the line that called it.",
        { cause },
      );
    }
  }
}

const isReferenced = (value: Value): boolean => value.refCount > 0;

/** The names of a function's nodes mean nothing to whoever wrote the model. */
function withoutNodeNames(message: string): string {
  return message.replace(/\{\{function_node \w+\}\}|\s*\[\[.*?\]\]| for '\{\{node.*?\)'/gs, "").trim();
}
