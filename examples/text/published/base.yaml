# What the three published runs share. Their data is yours to give: see docs/text.md.
imports: [treadle/text]
trainer: { type: TextTrainer }
optimizer: { type: Adam, lr: 1e-4 }
clipGradNorm: 20
resume: auto
hooks:
  - { type: Evaluator, every: { steps: 3000 } }
  - { type: Logger, every: { steps: 50 }, smoothing: 0.98 }
  - { type: ModelStats, every: { steps: 20000 } }
  - { type: Checkpoint, every: { steps: 3000 }, keep: 5, best: { metric: cwr, mode: max } }
