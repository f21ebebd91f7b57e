import { type Run, recordsIn } from "./read-run.js";
import type { Mode, ReportData, Sample } from "./report-data.js";

const LOWER =
  /\b(loss|err|errors?|mae|r?mse|nae|mape|nll|[cw]er|ppl|perplexity|fid|epe|distance|chamfer|cd|ted|abs rel)\b|\bd>/;
const HIGHER =
  /\b(acc|accuracy|m?iou|m?ap|auc|auroc|f1|f ?score|dice|precision|recall|top ?\d+|psnr|ssim|bleu|rouge|r2|repeatability)\b/;

/** What a name such as "val/mIoU" or "val/wordError" suggests. */
function guessMode(name: string): Mode {
  const spaced = name.replace(/_/g, " ");
  const words = `${spaced} ${spaced.replace(/([a-z])([A-Z])/g, "$1 $2")}`.toLowerCase();
  return LOWER.test(words) ? "min" : HIGHER.test(words) ? "max" : "last";
}

/** A checkpoint's `metric` without a slash is a score of the evaluation. */
function scalarName(metric: unknown): string {
  return String(metric).includes("/") ? String(metric) : `val/${metric}`;
}

/** The scores that the runs themselves judge by, in their checkpoints or in a hook. */
function declaredModes(runs: readonly Run[]): Map<string, Mode> {
  const modes = new Map<string, Mode>();
  const hooks = runs.flatMap(({ config }) => recordsIn(config?.hooks));
  const rules = [...runs.flatMap(({ best }) => best), ...hooks.flatMap(({ best }) => recordsIn(best)), ...hooks];
  for (const { metric, mode } of rules) {
    const name = scalarName(metric);
    if (typeof metric === "string" && (mode === "min" || mode === "max") && !modes.has(name)) modes.set(name, mode);
  }
  return modes;
}

/** A run's best value of a score, or its last for a score with no known direction. */
export function scoreOf(run: Run, { name, mode }: { name: string; mode: Mode }): Sample | null {
  const curve = run.curves.get(name);
  if (curve) return (mode === "last" ? curve.last : curve.best(mode)) ?? null;
  const { step, value } = run.best.find(({ metric }) => scalarName(metric) === name) ?? {};
  return Number.isFinite(step) && Number.isFinite(value) ? [step as number, value as number] : null;
}

/** The columns of the table of scores: those that the runs judge by, then every evaluation's, then the training loss. */
export function chooseScores(runs: readonly Run[]): ReportData["scores"] {
  const declared = declaredModes(runs);
  const logged = [...new Set(runs.flatMap(({ curves }) => [...curves.keys()]))];
  const evaluated = ["val", "test"].flatMap((split) => logged.filter((name) => name.startsWith(`${split}/`)));
  const modeOf = (name: string): Mode =>
    declared.get(name) ?? declared.get(name.replace(/^test\//, "val/")) ?? guessMode(name);
  const scores = [...new Set([...declared.keys(), ...evaluated])].map((name) => ({ name, mode: modeOf(name) }));
  // The lowest training loss is one lucky batch's.
  const loss = ["train/loss", "loss"].find((name) => logged.includes(name));
  if (loss && !declared.has(loss)) scores.push({ name: loss, mode: "last" });
  return scores.filter((score) => runs.some((run) => run.curves.has(score.name) || scoreOf(run, score)));
}
