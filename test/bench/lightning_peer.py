"""Lightning's loop with an empty training step, and no logger, progress bar or checkpoints. Prints JSON."""

import json
import time

import lightning
import torch

STEPS = 3000


class Empty(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def on_train_start(self):
        self.start = time.perf_counter()

    def training_step(self, batch):
        pass

    def on_train_end(self):
        print(json.dumps({"microseconds": (time.perf_counter() - self.start) * 1e6 / STEPS}))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


trainer = lightning.Trainer(max_epochs=1, logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
trainer.fit(Empty(), torch.utils.data.DataLoader(torch.arange(float(STEPS)), batch_size=1, shuffle=True))
