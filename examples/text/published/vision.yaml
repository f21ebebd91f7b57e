_base_: base.yaml
model: { type: ABINetVision }
data:
  train: { type: WordImages, root: data/train }
  val: { type: WordImages, root: data/val }
  batchSize: 384
epochs: 8
scheduler: { type: PiecewiseConstantLR, periods: [6, 2] }
runDir: runs/abinet/vision
