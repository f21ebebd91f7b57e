import type { AdamOptions } from "../ops/optimizer-updates.js";
import { SequenceCache, SequenceKey } from "./deferral/sequence-cache.js";
import { Value } from "./deferral/value.js";
import type { ValueStore } from "./deferral/value-store.js";
import { add, mul, reshape } from "./graph/build.js";
import { type Graph, multiOp, type Op, op, parameter, type Shape, sizeOf } from "./graph/term.js";
import type { Callable, Runtime } from "./runtime/runtime.js";

/** One parameter's values. All but the gradient are mutable, and no other tensor refers to them. */
export interface AdamValues {
  parameter: Value;
  first: Value;
  second: Value;
  gradient: Value;
}

/** Which optional parts an update has. */
interface Variant {
  scaled: boolean;
  decay: "none" | "coupled" | "decoupled";
}

const SCALARS = { shape: [7], dtype: "float32" } as const;
/** A parameter of this many elements is worth the threads' meeting for it alone. */
const LARGE = 1_000_000;
const CACHED_FUNCTIONS = 64;

/** The numbers with which TensorFlow's Adam is PyTorch's, in the order in which the function unpacks them. */
function scalarsOf(options: AdamOptions): number[] {
  const { lr, eps, weightDecay, decoupled, step, gradientScale } = options;
  // The kernel subtracts the betas from 1 in float32, so the bias corrections must start from the same numbers.
  const beta1 = Math.fround(options.beta1);
  const beta2 = Math.fround(options.beta2);
  const root = Math.sqrt(1 - beta2 ** step);
  const rate = (lr * root) / (1 - beta1 ** step);
  return [0, rate, beta1, beta2, eps * root, gradientScale, decoupled ? lr * weightDecay : weightDecay];
}

function adamGraph(slots: readonly AdamValues[], variant: Variant): Graph {
  const float = (shape: Shape): ReturnType<typeof parameter> => parameter({ shape, dtype: "float32" });
  const parameters = [parameter(SCALARS)];
  const [num] = SCALARS.shape;
  const scalars = multiOp("Unpack", [parameters[0]], Array(num).fill({ shape: [], dtype: "float32" }), { num });
  const [zero, rate, beta1, beta2, eps, gradientScale, decay] = scalars.outputs;
  const effects = slots.map((slot): Op => {
    const variables = [0, 1, 2].map(() => parameter({ shape: [], dtype: "resource" }));
    const given = float(slot.gradient.shape);
    parameters.push(...variables, given);
    let gradient = reshape(given, slot.parameter.shape);
    if (variant.scaled) gradient = mul(gradient, gradientScale);
    let after: Op[] = [];
    if (variant.decay !== "none") {
      const pull = mul(op("ReadVariableOp", [variables[0]], gradient, { dtype: { type: "float32" } }), decay);
      if (variant.decay === "coupled") gradient = add(gradient, pull);
      else after = [multiOp("AssignSubVariableOp", [variables[0], pull], [])];
    }
    // The powers of the betas are given as 0, since the rate and epsilon already hold the bias corrections.
    return {
      ...multiOp("ResourceApplyAdam", [...variables, zero, zero, rate, beta1, beta2, eps, gradient], []),
      after,
    };
  });
  return { parameters, results: [], effects };
}

/** Applies Adam to any number of parameters in place, with one call that runs beside the next step's JavaScript. */
export class AdamStep {
  readonly #runtime: Runtime;
  readonly #store: ValueStore;
  readonly #functions: SequenceCache<Callable>;
  readonly #key = new SequenceKey();

  constructor(runtime: Runtime, store: ValueStore) {
    this.#runtime = runtime;
    this.#store = store;
    this.#functions = new SequenceCache(CACHED_FUNCTIONS, (callable) => runtime.remove(callable));
  }

  apply(slots: readonly AdamValues[], options: AdamOptions): void {
    const variant: Variant = {
      scaled: options.gradientScale !== 1,
      decay: options.weightDecay === 0 ? "none" : options.decoupled ? "decoupled" : "coupled",
    };
    const key = this.#key;
    key.clear();
    key.pushWord(variant.decay);
    key.pushList([Number(variant.scaled), this.#runtime.counts.threads, this.#runtime.counts.parallelOps]);
    const scalars = new Value(SCALARS.shape, SCALARS.dtype);
    const inputs = [scalars];
    for (const { parameter, first, second, gradient } of slots) {
      key.pushList(parameter.shape);
      key.pushList(gradient.shape);
      inputs.push(parameter, first, second, gradient);
    }
    const callable = this.#functions.get(key) ?? this.#functions.add(key, this.#define(slots, variant));
    scalars.handle = this.#runtime.upload(new Float32Array(scalarsOf(options)), SCALARS);
    try {
      this.#runtime.start(callable, this.#store.handles(inputs));
    } finally {
      this.#store.free(scalars);
    }
  }

  #define(slots: readonly AdamValues[], variant: Variant): Callable {
    const { device, counts } = this.#runtime;
    const sizes = slots.map(({ parameter }) => sizeOf(parameter.shape));
    const fairShare = sizes.reduce((total, size) => total + size) / counts.threads;
    const spread = device === "gpu" || sizes.some((size) => size > Math.max(LARGE, fairShare));
    return this.#runtime.define(adamGraph(slots, variant), spread ? "spread" : "side-by-side");
  }
}
