import { type ConfigOf, Registry } from "@treadle/core";
import type { tf } from "@treadle/engine";
import type { NamedWeight } from "@treadle/nn";

/** One parameter at the moment of its update. */
export interface ParameterSlot {
  readonly path: string;
  readonly parameter: tf.Variable;
  /** Unscaled and clipped. */
  readonly gradient: tf.Tensor;
  readonly layout: NamedWeight["layout"];
  /** The number of this update of this parameter, from 1. */
  readonly step: number;
  /** A variable shaped like the parameter, zero at first, that is kept between updates and in checkpoints. */
  state(name: string): tf.Variable;
}

/** What the schedule sets for one update. */
export interface Rates {
  readonly lr: number;
  /** Given only when the schedule cycles the momentum. */
  readonly momentum: number | undefined;
}

/** The arithmetic of an optimizer. One is made for each parameter group, from that group's options. */
export interface UpdateRule {
  /** Assigns the parameter its new value. Tensors made here are disposed. */
  update(slot: ParameterSlot, rates: Rates): void;
  /** Called for each parameter before the first step. Throw to refuse one. */
  check?(weight: NamedWeight): void;
  /** Used in place of `update` where present: a whole group at once, its gradients still to be multiplied by `scale`. */
  updateAll?(slots: readonly ParameterSlot[], rates: Rates, scale: number): void;
}

/** The options of each entry of {@link OPTIMIZERS}, by name. */
export interface OptimizerTypes {}

/** `{ type, ...options }` for an entry of {@link OPTIMIZERS}. */
export type UpdateRuleConfig = ConfigOf<OptimizerTypes>;

/** The optimizers that a config can name. An entry's schema has an `lr`; groups, schedules and saving come for free. */
export const OPTIMIZERS = new Registry<UpdateRule, OptimizerTypes>("optimizer");
