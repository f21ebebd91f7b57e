import type * as tf from "../tf.js";

type Condition = (inputs: Record<string, tf.TensorInfo>, attrs: Record<string, unknown>) => boolean;

export const WRONG_WHEN: Record<string, Condition | undefined> = {};
