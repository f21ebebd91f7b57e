import { showShape } from "./checks.js";
import type { Model, NamedWeight } from "./model.js";
import { namedWeights } from "./named-weights.js";

function role({ kind, trainable }: NamedWeight): string {
  if (kind === "buffer") return "buffer";
  return trainable ? "trainable" : "frozen";
}

/** A table of the weights of `model` (path, shape, size, role), with totals. */
export function summarize(model: Model): string {
  const weights = namedWeights(model);
  const format = (count: number): string => count.toLocaleString("en-US");
  const total = (wanted: string): number =>
    weights.reduce((sum, weight) => sum + (role(weight) === wanted ? weight.variable.size : 0), 0);
  const rows = [
    ["Path", "Shape", "Size", "Role"],
    ...weights.map((weight) => [
      weight.path,
      showShape(weight.variable.shape),
      format(weight.variable.size),
      role(weight),
    ]),
  ];
  const widths = [0, 1, 2].map((column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0));
  const lines = rows.map(([path, shape, size, what]) =>
    [path.padEnd(widths[0]), shape.padEnd(widths[1]), size.padStart(widths[2]), what].join("  "),
  );
  const [trainable, frozen, buffers] = ["trainable", "frozen", "buffer"].map(total);
  const totals = `${format(trainable + frozen)} parameters (${format(trainable)} trainable, ${format(frozen)} frozen)`;
  return [...lines, `${totals}, ${format(buffers)} values in buffers`].join("\n");
}
