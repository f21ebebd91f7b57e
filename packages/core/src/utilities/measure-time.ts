import { Timer } from "../meters/timer.js";
import { around } from "./around.js";

/**
 * Runs `block` (sync or async) and gives its result. `report` receives the seconds that it took on the monotonic clock,
 * also when it throws: `measureTime(load, (seconds) => meter.update(seconds))`.
 */
export function measureTime<Result>(block: () => Result, report: (seconds: number) => void): Result {
  const timer = new Timer();
  return around(block, () => report(timer.seconds));
}
