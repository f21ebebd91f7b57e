import type { Trainer } from "./trainer.js";

/** With no `Logger` hook due, records are still written once this many steps have some. */
const MAX_BACKLOG = 1000;

/** Puts the numbers of the step that has just run, on `samples` samples, into the storage. */
export function recordStep(trainer: Trainer<unknown>, samples: number): void {
  const { storage, output, scaler } = trainer;
  if (storage.backlog > MAX_BACKLOG) trainer.atBoundary(() => trainer.flushWriters());
  storage.putScalar("lr", trainer.lr, { sampled: true });
  if (scaler.enabled) storage.putScalar("lossScale", scaler.scale, { sampled: true });
  // A step with no weight has no loss, and its 0 would bend the curves.
  if (output.skipped && output.gradientNorm === 0 && output.loss === 0) return;
  const options = { sampled: true, smoothingHint: true, n: samples };
  storage.putScalar("train/loss", output.loss, options);
  // A subclass's own runStep may give only a loss.
  if (output.gradientNorm !== undefined) storage.putScalar("gradientNorm", output.gradientNorm, options);
  for (const name in output.metrics) storage.putScalar(`train/${name}`, output.metrics[name], options);
}
