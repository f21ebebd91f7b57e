/**
 * What lies outside an image `abcd`: `"clamp"` gives `aa|abcd`, `"reflect"` gives `cb|abcd`, `"symmetric"` gives
 * `ba|abcd`, and `"constant"` gives the fill value.
 */
export type Border = "clamp" | "reflect" | "symmetric" | "constant";

/** The position inside `size` that stands for `at`, or -1 for the constant. */
export function borderIndex(at: number, size: number, border: Border): number {
  if (at >= 0 && at < size) return at;
  if (border === "constant") return -1;
  if (border === "clamp" || size === 1) return at < 0 ? 0 : size - 1;
  const period = border === "reflect" ? 2 * size - 2 : 2 * size;
  const wrapped = ((at % period) + period) % period;
  return wrapped < size ? wrapped : period - wrapped - (border === "reflect" ? 0 : 1);
}
