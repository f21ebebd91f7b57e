import { SmoothedValue } from "./smoothed-value.js";
import { Timer } from "./timer.js";

/**
 * Splits the steps of a hand-written loop into waiting for data and running, in seconds. Call `tocData()` when the
 * batch has come and `tocRunning()` when the step is done.
 */
export class StepTimer {
  /** The wait for each batch. */
  readonly data = new SmoothedValue();
  /** The work on each batch. */
  readonly running = new SmoothedValue();
  readonly #timer = new Timer();
  #wait = 0;
  #recent: number | undefined;

  /** Restarts the clock, so that the time since the last step (an evaluation, say) is not counted. */
  tic(): void {
    this.#timer.reset();
  }

  tocData(): void {
    this.#wait = this.#lap(this.data);
  }

  tocRunning(): void {
    const step = this.#wait + this.#lap(this.running);
    this.#wait = 0;
    this.#recent = 0.99 * (this.#recent ?? step) + 0.01 * step;
  }

  get totalSeconds(): number {
    return this.data.total + this.running.total;
  }

  /** The mean length of a step. */
  get avgSeconds(): number {
    return this.data.globalAvg + this.running.globalAvg;
  }

  /** The seconds that `stepsLeft` more steps will take, by a moving mean that gives the newest step 1%. */
  eta(stepsLeft: number): number {
    return (this.#recent ?? 0) * stepsLeft;
  }

  #lap(meter: SmoothedValue): number {
    meter.update(this.#timer.seconds);
    this.#timer.reset();
    return meter.value;
  }
}
