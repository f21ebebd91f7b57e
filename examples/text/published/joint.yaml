_base_: vision.yaml
trainer:
  pretrained:
    vision: { from: runs/abinet/vision, checkpoint: best }
    language: runs/abinet/language
model: { type: ABINet }
epochs: 10
scheduler: { type: PiecewiseConstantLR, periods: [6, 4] }
runDir: runs/abinet/joint
