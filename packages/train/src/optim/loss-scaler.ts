import { parseOptions, z } from "@treadle/core";
import { tf } from "@treadle/engine";
import {
  accumulate,
  type ClipOptions,
  clipFactor,
  clipOptions,
  type Gradients,
  gradientNorm,
  lossAndGradients,
  normOrder,
} from "./gradients.js";
import { applyLimited, type Optimizer } from "./optimizer.js";

/** The options of PyTorch's `GradScaler`, with the same defaults. */
export interface LossScalerOptions {
  /** Default 65536. */
  initScale?: number;
  /** Default 2. */
  growthFactor?: number;
  /** Default 0.5. */
  backoffFactor?: number;
  /** How many finite updates in a row raise the scale. Default 2000. */
  growthInterval?: number;
  /** The scale is never lowered past this. Default 1. */
  minScale?: number;
  /** When false the scale stays 1; non-finite gradients are still skipped. Default true. */
  enabled?: boolean;
}

/** A loss scaler's state. */
export interface LossScalerState {
  scale: number;
  streak: number;
  enabled: boolean;
}

export const lossScalerOptions = z.strictObject({
  initScale: z.number().positive().default(65536),
  growthFactor: z.number().min(1).default(2),
  backoffFactor: z.number().positive().max(1).default(0.5),
  growthInterval: z.int().positive().default(2000),
  minScale: z.number().positive().default(1),
  enabled: z.boolean().default(true),
});

const stepOptions = clipOptions.extend({ updateGrad: z.boolean().default(true) });

/** Multiplies the loss so that small gradients survive float16, and finds the largest factor that does not overflow. */
export class LossScaler {
  readonly #options: z.output<typeof lossScalerOptions>;
  #scale: number;
  #streak = 0;
  #held: Gradients = {};

  constructor(options: LossScalerOptions = {}) {
    this.#options = parseOptions(lossScalerOptions, options, "lossScale");
    this.#scale = this.#options.enabled ? this.#options.initScale : 1;
  }

  get enabled(): boolean {
    return this.#options.enabled;
  }

  /** What the next loss is multiplied by. */
  get scale(): number {
    return this.#scale;
  }

  /**
   * For a hand-written loop: adds the gradients of `computeLoss` to those held. Unless `updateGrad` is false, it then
   * unscales them, clips them, updates `optimizer` if they are finite, adjusts the scale, and lets them go.
   * @returns The norm before clipping, which is not finite on a skipped update; null when `updateGrad` is false.
   */
  step(
    computeLoss: () => tf.Tensor,
    optimizer: Optimizer,
    options: ClipOptions & { updateGrad?: boolean } = {},
  ): number | null {
    const { updateGrad, ...clip } = parseOptions(stepOptions, options);
    const { loss, gradients } = lossAndGradients(optimizer.parameters, computeLoss, this.#scale);
    loss.dispose();
    accumulate(this.#held, gradients);
    if (!updateGrad) return null;

    const norm = gradientNorm(this.#held, normOrder(clip)) / this.#scale;
    const finite = Number.isFinite(norm);
    if (finite) applyLimited(optimizer, this.#held, clipFactor(norm, clip) / this.#scale, clip.clipGradValue);
    this.update(finite);
    tf.dispose(this.#held);
    this.#held = {};
    return norm;
  }

  /** Adjusts the scale after an update whose gradients were `finite` or not. */
  update(finite: boolean): void {
    const { enabled, growthFactor, backoffFactor, growthInterval, minScale } = this.#options;
    if (!enabled) return;
    if (!finite) {
      this.#scale = Math.max(this.#scale * backoffFactor, Math.min(minScale, this.#scale));
      this.#streak = 0;
    } else if (++this.#streak >= growthInterval) {
      if (Number.isFinite(Math.fround(this.#scale * growthFactor))) this.#scale *= growthFactor;
      this.#streak = 0;
    }
  }

  stateDict(): LossScalerState {
    return { scale: this.#scale, streak: this.#streak, enabled: this.#options.enabled };
  }

  /** A state saved with scaling switched the other way is passed over. */
  loadStateDict({ scale, streak, enabled }: LossScalerState): void {
    if (enabled !== this.#options.enabled) return;
    this.#scale = scale;
    this.#streak = streak;
  }
}
