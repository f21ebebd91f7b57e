"""Trains a small network with PyTorch's optimizers and writes optimizers.json: the weights after a short run."""

import json
import pathlib

import torch

torch.manual_seed(0)
X, Y = torch.randn(7, 4), torch.randn(7, 3)
INITIAL = {"w1": torch.randn(4, 6) * 0.5, "b1": torch.randn(6) * 0.1, "w2": torch.randn(6, 3) * 0.5}
STEPS = 12


class Lion(torch.optim.Optimizer):
    """Algorithm 2 of Chen et al., 2023."""

    def __init__(self, params, lr, weight_decay, betas=(0.9, 0.99)):
        super().__init__(params, dict(lr=lr, weight_decay=weight_decay, betas=betas))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            b1, b2 = group["betas"]
            for p in group["params"]:
                m = self.state[p].setdefault("m", torch.zeros_like(p))
                p -= group["lr"] * (torch.sign(b1 * m + (1 - b1) * p.grad) + group["weight_decay"] * p)
                m.mul_(b2).add_(p.grad, alpha=1 - b2)


OPTIMIZERS = [
    {"type": "SGD", "lr": 0.1},
    {"type": "SGD", "lr": 0.05, "momentum": 0.9, "weightDecay": 0.01, "nesterov": True},
    {"type": "SGD", "lr": 0.05, "momentum": 0.8, "dampening": 0.3},
    {"type": "Adam"},
    {"type": "Adam", "lr": 0.02, "betas": [0.8, 0.9], "eps": 1e-3, "weightDecay": 0.1},
    {"type": "Adam", "lr": 0.05, "betas": [0.8, 0.5], "amsgrad": True},
    {"type": "AdamW", "lr": 0.02},
    {"type": "AdamW", "lr": 0.02, "weightDecay": 0.5, "noDecay1d": True, "groups": [{"match": "w2", "lr": 0.005}]},
    {"type": "RMSprop"},
    {"type": "RMSprop", "lr": 0.003, "alpha": 0.9, "momentum": 0.5, "centered": True, "weightDecay": 0.1},
    {"type": "Lion", "lr": 0.01, "weightDecay": 0.1},
    {"type": "Muon", "lr": 0.02, "parameters": "w"},
    {"type": "Muon", "lr": 0.02, "parameters": "w", "nesterov": False, "adjustLrFn": "match_rms_adamw"},
]
EXTRAS = [
    {},
    {"clipGradNorm": 0.3, "scheduler": {"type": "OneCycleLR", "maxLr": 0.02}},
    {"clipGradNorm": {"maxNorm": 0.2, "normType": "inf"}, "clipGradValue": 0.1, "scheduler": {"type": "CosineAnnealingLR"}},
    {"clipGradNorm": {"maxNorm": 0.3, "normType": 3}},
]


def snake(options):
    return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): value for key, value in options.items()}


def run(config, extra):
    weights = {name: value.clone().requires_grad_() for name, value in INITIAL.items()}
    options = {key: value for key, value in config.items() if key not in ("type", "groups", "noDecay1d", "parameters")}
    trained = [value for name, value in weights.items() if config.get("parameters", "") in name]
    groups = trained
    if "groups" in config:
        groups = [{"params": [weights["w1"]]}, {"params": [weights["b1"]], "weight_decay": 0}, {"params": [weights["w2"]], "lr": 0.005}]
    optimizer = (Lion if config["type"] == "Lion" else getattr(torch.optim, config["type"]))(groups, **snake(options))
    schedules = {
        None: lambda: None,
        "OneCycleLR": lambda: torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, STEPS),
        "CosineAnnealingLR": lambda: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS),
    }
    scheduler = schedules[extra.get("scheduler", {}).get("type")]()
    for _ in range(STEPS):
        optimizer.zero_grad()
        ((torch.tanh(X @ weights["w1"] + weights["b1"]) @ weights["w2"] - Y) ** 2).mean().backward()
        if clip := extra.get("clipGradNorm"):
            clip = clip if isinstance(clip, dict) else {"maxNorm": clip, "normType": 2}
            torch.nn.utils.clip_grad_norm_(trained, clip["maxNorm"], float(clip["normType"]))
        if "clipGradValue" in extra:
            torch.nn.utils.clip_grad_value_(trained, extra["clipGradValue"])
        optimizer.step()
        if scheduler:
            scheduler.step()
    return [round(value, 7) for tensor in weights.values() for value in tensor.flatten().tolist()]


result = {
    "x": X.tolist(),
    "y": Y.tolist(),
    "initial": {name: value.tolist() for name, value in INITIAL.items()},
    "steps": STEPS,
    "cases": [{"optimizer": config, "extra": extra, "final": run(config, extra)} for config in OPTIMIZERS for extra in EXTRAS],
}
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
