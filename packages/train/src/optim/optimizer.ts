import { ConfigError } from "@treadle/core";
import { tf } from "@treadle/engine";
import type { NamedWeight } from "@treadle/nn";
import { constrain } from "@treadle/nn/internal";
import { type Gradients, limit, lossAndGradients } from "./gradients.js";
import type { ParameterSlot, UpdateRule } from "./update-rule.js";

/** Parameters that share their settings. Group 0 has the base settings. */
export interface ParameterGroup {
  /** The rate of the next update, `lrScale` included. A scheduler sets it; without one, you may. */
  lr: number;
  /** The momentum of the next update, when a schedule cycles it. */
  momentum: number | undefined;
  /** The configured rate, before `lrScale`. */
  readonly initialLr: number;
  readonly lrScale: number;
  /** The name of the group's entry in `OPTIMIZERS`. */
  readonly type: string;
  readonly parameters: readonly NamedWeight[];
}

/** An optimizer's state, by parameter path. */
export interface OptimizerState {
  groups: { lr: number; initialLr: number; lrScale: number }[];
  /** For each parameter that has been updated: by what, how often, and its moments. */
  parameters: Record<string, { type: string; step: number; moments: Record<string, tf.Tensor> }>;
}

/** Some parameters of a group, with their rule. A group has two when its one-dimensional ones do not decay. */
export interface RulePart {
  group: ParameterGroup;
  rule: UpdateRule;
  parameters: readonly NamedWeight[];
}

interface Memory {
  type: string;
  step: number;
  moments: Record<string, tf.Variable>;
}

/** Updates parameters from gradients. Made by {@link buildOptimizer}. */
export class Optimizer {
  /** Every parameter of every group, frozen ones too: they join in when they are unfrozen. */
  readonly parameters: readonly NamedWeight[];
  readonly #parts: readonly RulePart[];
  readonly #memory = new Map<string, Memory>();

  constructor(
    readonly groups: readonly ParameterGroup[],
    parts: readonly RulePart[],
  ) {
    this.#parts = parts;
    this.parameters = groups.flatMap((group) => group.parameters);
  }

  /** One whole update from a synchronous loss function. It gives the loss, which the caller disposes. */
  minimize(computeLoss: () => tf.Tensor): tf.Scalar {
    const { loss, gradients } = lossAndGradients(this.parameters, computeLoss, 1);
    this.step(gradients);
    tf.dispose(gradients);
    return loss;
  }

  /** Applies `scale` times `gradients`, which stay the caller's. A frozen parameter or one without a gradient is left alone. */
  step(gradients: Readonly<Gradients>, { scale = 1 }: { scale?: number } = {}): void {
    tf.tidy(() => {
      for (const { group, rule, parameters } of this.#parts) {
        const due = parameters.filter(({ path, trainable }) => trainable && Object.hasOwn(gradients, path));
        const rates = { lr: group.lr, momentum: group.momentum };
        if (rule.updateAll) {
          const slots = due.map((weight) => this.#nextSlot(weight, group, gradients[weight.path]));
          rule.updateAll(slots, rates, scale);
        } else {
          for (const weight of due) {
            tf.tidy(() => {
              const given = gradients[weight.path];
              rule.update(this.#nextSlot(weight, group, scale === 1 ? given : tf.mul(given, scale)), rates);
            });
          }
        }
        for (const { variable } of due) constrain(variable);
      }
    });
  }

  /** Its tensors are the live ones. */
  stateDict(): OptimizerState {
    return {
      groups: this.groups.map(({ lr, initialLr, lrScale }) => ({ lr, initialLr, lrScale })),
      parameters: Object.fromEntries(
        [...this.#memory].map(([path, each]) => [path, { ...each, moments: { ...each.moments } }]),
      ),
    };
  }

  /** Copies from `state`. A group whose configured rate has changed since keeps the new rate. */
  loadStateDict(state: OptimizerState): void {
    const types = new Map(this.groups.flatMap(({ type, parameters }) => parameters.map(({ path }) => [path, type])));
    const saved = Object.entries(state.parameters);
    for (const [path, { type }] of saved) {
      if (types.get(path) === type) continue;
      throw new ConfigError(
        `optimizer: the saved state has ${path} under ${type}, but now it has ${types.get(path) ?? "no optimizer"}. ` +
          "Put the optimizer back as it was, or start a new run from the weights alone with the option `weights`.",
      );
    }
    // The state may hold this optimizer's own variables, so copy before disposing.
    const copies = saved.map(([path, { type, step, moments }]): [string, Memory] => {
      const variables = Object.entries(moments).map(([name, value]) => [name, tf.variable(value, false)]);
      return [path, { type, step, moments: Object.fromEntries(variables) }];
    });
    this.dispose();
    for (const [path, memory] of copies) this.#memory.set(path, memory);
    for (const [index, group] of this.groups.entries()) {
      const before = state.groups[index];
      if (before?.initialLr === group.initialLr && before.lrScale === group.lrScale) group.lr = before.lr;
    }
  }

  /** Frees the moments. A later update starts them afresh. */
  dispose(): void {
    for (const { moments } of this.#memory.values()) tf.dispose(moments);
    this.#memory.clear();
  }

  #nextSlot({ path, variable, layout }: NamedWeight, { type }: ParameterGroup, gradient: tf.Tensor): ParameterSlot {
    const memory = this.#memory.get(path) ?? { type, step: 0, moments: {} };
    this.#memory.set(path, memory);
    const state = (name: string): tf.Variable => {
      // Zeros that lived on beside the variable would have to be copied at its first update in place.
      memory.moments[name] ??= tf.tidy(() => tf.variable(tf.zerosLike(variable), false));
      return memory.moments[name];
    };
    return { path, parameter: variable, gradient, layout, step: ++memory.step, state };
  }
}

/** Applies `scale` times `gradients`, with no element larger than `clipGradValue`. */
export function applyLimited(optimizer: Optimizer, gradients: Gradients, scale: number, clipGradValue?: number): void {
  if (clipGradValue === undefined) optimizer.step(gradients, { scale });
  else tf.tidy(() => optimizer.step(limit(gradients, scale, clipGradValue)));
}
