/** Runs `block`, then `after`, also when it throws. If it gives a promise, `after` waits for that to settle. */
export function around<Result>(block: () => Result, after: () => void): Result {
  let waiting = false;
  try {
    const result = block();
    if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") return result;
    waiting = true;
    return Promise.resolve(result).finally(after) as Result;
  } finally {
    if (!waiting) after();
  }
}
