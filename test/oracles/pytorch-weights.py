"""Saves small networks from PyTorch with safetensors, and records their outputs. Writes pytorch-weights.json."""

import base64
import json
from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save
from torch import nn


class Net(nn.Module):
    """Every layout that differs, with equal channel counts wherever a missed transpose could go unseen."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 3, 3),
            nn.BatchNorm2d(3),
            nn.ReLU(),
            nn.Conv2d(3, 6, (2, 3), groups=3),
            nn.ConvTranspose2d(6, 6, 2, stride=2),
        )
        self.square = nn.Linear(6, 6)
        self.norm = nn.LayerNorm(6)
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.norm(self.square(self.features(x).square().mean((2, 3)))))


def encoded(state):
    return base64.b64encode(save({name: value.contiguous() for name, value in state.items()})).decode()


torch.manual_seed(0)
net = Net()
for _ in range(3):
    net(torch.randn(4, 3, 6, 6))
with torch.no_grad():
    for parameter in net.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
net.eval()
state = {name: value.clone() for name, value in net.state_dict().items()}
x = torch.randn(2, 3, 6, 6)
result = {"input": x.permute(0, 2, 3, 1).flatten().tolist(), "files": {}}
for name, dtype in [("F32", torch.float32), ("F16", torch.float16), ("BF16", torch.bfloat16), ("F64", torch.float64)]:
    rounded = {key: value.to(dtype) if value.is_floating_point() else value for key, value in state.items()}
    net.load_state_dict(rounded)
    result["files"][name] = {"bytes": encoded(rounded), "output": net(x).flatten().tolist()}

text = nn.Sequential(OrderedDict(words=nn.Embedding(4, 4), conv=nn.Conv1d(4, 4, 2)))
ids = torch.tensor([[0, 3, 1, 2]])
output = text.conv(text.words(ids).transpose(1, 2)).transpose(1, 2)
result["text"] = {"bytes": encoded(text.state_dict()), "output": output.flatten().tolist()}

Path(__file__).with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
