/** What {@link formatEvaluation} prints. Each part may be left out. */
export interface EvaluationParts {
  loss?: number;
  chamfer?: { accuracy: number; completeness: number };
  /** The depth scores by name. */
  depth?: Readonly<Record<string, number>>;
}

/** ZeroShape's line: `[eval] loss:1.234e-02 chamfer:0.1000|0.2000|0.1500 rmse:0.3000, l1_err:0.2000`. */
export function formatEvaluation({ loss, chamfer, depth = {} }: EvaluationParts = {}): string {
  const distances = chamfer && [chamfer.accuracy, chamfer.completeness, (chamfer.accuracy + chamfer.completeness) / 2];
  const parts = [
    loss !== undefined && `loss:${loss.toExponential(3).replace(/(?<=e[+-])\d$/, "0$&")}`,
    distances && `chamfer:${distances.map((distance) => distance.toFixed(4)).join("|")}`,
    Object.entries(depth)
      .map(([name, value]) => `${name}:${value.toFixed(4)}`)
      .join(", "),
  ];
  return `[eval] ${parts.filter(Boolean).join(" ")}`;
}
