import { ConfigError } from "../errors.js";
import type { Hook } from "./hook.js";

type Ordered = Pick<Hook, "name" | "before" | "after">;

/** List order, corrected by `before` and `after`. The hook that asks is the one that moves. Absent names are ignored. */
export function orderHooks<H extends Ordered>(hooks: readonly H[]): H[] {
  const precedes = (first: H, second: H): boolean =>
    (first.before?.includes(second.name) ?? false) || (second.after?.includes(first.name) ?? false);
  const waiting = pullForward(hooks);
  const ordered: H[] = [];
  while (waiting.length > 0) {
    const next = waiting.findIndex((hook) => !waiting.some((other) => precedes(other, hook)));
    if (next < 0) {
      throw new ConfigError(
        `hooks: their order has a cycle, ${findCycle(waiting, precedes).join(" before ")}. ` +
          "Remove one of those `before` or `after` entries.",
      );
    }
    ordered.push(...waiting.splice(next, 1));
  }
  return ordered;
}

/** Without this, the hooks named in `before` would be the ones to wait, and would change places with others. */
function pullForward<H extends Ordered>(hooks: readonly H[]): H[] {
  const list: H[] = [];
  for (const hook of hooks) {
    const target = list.findIndex((other) => hook.before?.includes(other.name));
    list.splice(target < 0 ? list.length : target, 0, hook);
  }
  return list;
}

function findCycle<H extends Ordered>(stuck: H[], precedes: (first: H, second: H) => boolean): string[] {
  const path = [stuck[0]];
  while (path.lastIndexOf(path[0]) === 0) path.unshift(stuck.find((other) => precedes(other, path[0])) as H);
  return path.slice(0, path.lastIndexOf(path[0]) + 1).map(({ name }) => `"${name}"`);
}
