/** A stopwatch on the monotonic clock. It runs from its creation. */
export class Timer {
  #banked = 0;
  #since: number | undefined = performance.now();
  #laps = 1;

  /** Starts again from 0, running. */
  reset(): void {
    [this.#banked, this.#since, this.#laps] = [0, performance.now(), 1];
  }

  pause(): void {
    if (this.isPaused) throw new Error("The timer is already paused.");
    [this.#banked, this.#since] = [this.seconds, undefined];
  }

  resume(): void {
    if (!this.isPaused) throw new Error("The timer is already running.");
    this.#since = performance.now();
    this.#laps++;
  }

  get isPaused(): boolean {
    return this.#since === undefined;
  }

  /** The time that it has run, without pauses. */
  get seconds(): number {
    return this.#banked + (this.#since === undefined ? 0 : (performance.now() - this.#since) / 1000);
  }

  /** The mean length of its stretches between pauses. */
  get avgSeconds(): number {
    return this.seconds / this.#laps;
  }
}
