import { type ProcessGroup, singleProcess } from "./group.js";

/** The processes that this one was launched with. */
export function processGroup(): ProcessGroup {
  return singleProcess;
}
