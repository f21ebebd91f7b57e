import type { tf } from "@treadle/engine";
import type { NamedWeight } from "./model.js";

type Role = Pick<NamedWeight, "kind" | "layout">;

const roles = new WeakMap<tf.Variable, Role>();

export function declareRole(variable: tf.Variable, role: Role): void {
  roles.set(variable, role);
}

/**
 * A bare `tf.variable` is a buffer while it has never been seen trainable. Once it has, it stays a parameter, so that
 * freezing can be undone.
 */
export function roleOf(variable: tf.Variable): Role {
  if (!roles.has(variable) && variable.trainable && variable.dtype === "float32") {
    roles.set(variable, { kind: "parameter" });
  }
  return roles.get(variable) ?? { kind: "buffer" };
}
