_base_: base.yaml
model: { type: ABINetLanguage }
data:
  train: { type: TextPairs, file: data/language-train.tsv }
  val: { type: TextPairs, file: data/language-val.tsv }
  batchSize: 4096
epochs: 80
scheduler: { type: PiecewiseConstantLR, periods: [70, 10] }
metrics: [{ type: TopKTextAccuracy, k: 5 }]
hooks:
  - { type: Evaluator, every: { steps: 6000 } }
  - { type: Logger, every: { steps: 50 }, smoothing: 0.98 }
  - { type: ModelStats, every: { steps: 20000 } }
  - { type: Checkpoint, every: { steps: 3000 }, keep: 5, best: { metric: cwr, mode: max } }
runDir: runs/abinet/language
