import type { AdamOptions } from "../../ops/optimizer-updates.js";
import { type AdamValues, CACHED_STEPS, SCALARS, scalarsOf, type Variant, variantOf, writeKey } from "../adam.js";
import { SequenceCache, SequenceKey } from "../deferral/sequence-cache.js";
import type { Value } from "../deferral/value.js";
import { range } from "../graph/build.js";
import { sizeOf } from "../graph/term.js";
import { apply, load } from "./expression.js";
import type { Kernel } from "./kernel.js";
import { mapKernel } from "./loop-kernels.js";
import type { Machine } from "./run/machine.js";
import type { Block } from "./run/memory.js";
import { Program } from "./run/program.js";
import { together } from "./schedule.js";
import { allocate, restride, type View } from "./view.js";

/** One pass that reads and writes a parameter and its two moments. They and its gradient are four slots from `slot`. */
function adamKernel(size: number, slot: number, scalars: View, variant: Variant): Kernel {
  const views = range(4).map((index) => allocate({ shape: [size], dtype: "float32" }, slot + index));
  const [, rate, beta1, beta2, eps, scale, decay] = range(7).map((index) =>
    load(restride(scalars, [size], [0], 4 * index)),
  );
  let [parameter, first, second, gradient] = views.map(load);
  if (variant.scaled) gradient = apply("mul", gradient, scale);
  if (variant.decay === "coupled") gradient = apply("add", gradient, apply("mul", parameter, decay));
  if (variant.decay === "decoupled") parameter = apply("sub", parameter, apply("mul", parameter, decay));
  first = apply("fma", apply("sub", gradient, first), apply("sub", 1, beta1), first);
  second = apply("fma", apply("sub", apply("mul", gradient, gradient), second), apply("sub", 1, beta2), second);
  const change = apply("div", apply("mul", first, rate), apply("add", apply("sqrt", second), eps));
  return mapKernel(views.slice(0, 3), [apply("sub", parameter, change), first, second]);
}

/** Applies Adam to any number of parameters in place, on the other threads, while JavaScript goes on. */
export class AdamStep {
  readonly #machine: Machine;
  readonly #programs = new SequenceCache<Program>(CACHED_STEPS, (program) => program.dispose());
  readonly #key = new SequenceKey();

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  /** The machine must be settled, and the mutable values' blocks be theirs alone. */
  apply(slots: readonly AdamValues[], options: AdamOptions): void {
    const [machine, key, variant] = [this.#machine, this.#key, variantOf(options)];
    writeKey(key, slots, variant);
    key.push(machine.pool.threads);
    key.push(machine.code.generation);
    const program = this.#programs.get(key) ?? this.#programs.add(key, this.#build(slots, variant));
    const blocks: Block[] = [];
    let slot = 0;
    const bind = ({ block, host }: Value): void => {
      if (block) {
        blocks.push(block);
        program.bind(++slot, block.address);
      } else program.bindSmall(++slot, host as Float32Array);
    };
    program.bindSmall(0, scalarsOf(options));
    for (const { parameter, first, second, gradient } of slots) {
      bind(parameter);
      bind(first);
      bind(second);
      bind(gradient);
    }
    program.start(blocks);
    if (machine.pool.threads === 1) machine.settle();
  }

  #build(slots: readonly AdamValues[], variant: Variant): Program {
    const scalars = allocate(SCALARS, 0);
    const kernels = slots.map(({ parameter }, index) =>
      adamKernel(sizeOf(parameter.shape), 1 + 4 * index, scalars, variant),
    );
    return new Program(this.#machine, [together(kernels, this.#machine.pool.threads)], 1 + 4 * slots.length);
  }
}
