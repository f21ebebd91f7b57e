imports: [./parts.ts]
trainer: { type: Regressor, power: 2 }
engine: wasm
model: { type: Line }
data:
  train: &points { type: Points, slope: 2 }
  val: *points
  batchSize: 2
optimizer: { type: HalfStep, lr: 5e-1 }
scheduler: { type: Harmonic }
hooks:
  - { type: Shout, word: hey }
epochs: 2
runDir: runs/{{fileBasenameNoExtension}}
