/** Makes evaluations take turns, since they share the metrics and the model's weights. */
export class EvaluationQueue {
  #last: Promise<unknown> = Promise.resolve();
  #hookCalls = 0;

  /** Runs `evaluate` after those that came before it. One that an evaluation's own hook asks for runs at once. */
  add<T>(evaluate: () => Promise<T>): Promise<T> {
    if (this.#hookCalls > 0) return evaluate();
    const result = this.#last.then(evaluate);
    this.#last = result.catch(() => undefined);
    return result;
  }

  /** Marks the time in which an evaluation waits for its hooks. */
  async inHooks(call: () => Promise<void>): Promise<void> {
    this.#hookCalls++;
    try {
      await call();
    } finally {
      this.#hookCalls--;
    }
  }
}
