"""Learning rates and momenta from PyTorch's schedulers. Writes schedules.json beside this file.

A schedule that PyTorch lacks is its published formula inside LambdaLR.
"""

import json
import math
from pathlib import Path

import torch
from torch.optim import lr_scheduler as S

RATES = [0.1, 0.02]
PER_EPOCH = 5
cases = []


def record(config, make, total=40, scores=None):
    optimizer = torch.optim.SGD([{"params": [torch.zeros(1)], "lr": lr} for lr in RATES], momentum=0.9)
    scheduler = make(optimizer)
    case = {"config": config, "totalSteps": total, "lr": [], "momentum": []}
    for step in range(total):
        for key in ("lr", "momentum"):
            case[key].append([float(f"{group[key]:.12g}") for group in optimizer.param_groups])
        optimizer.step()
        if scores:
            scheduler.step(float(scores[step]))
        elif step < total - 1 and (config.get("interval") != "epoch" or (step + 1) % PER_EPOCH == 0):
            scheduler.step()
    if config["type"] != "OneCycleLR" or config.get("cycleMomentum") is False:
        del case["momentum"]
    cases.append({**case, "scores": scores} if scores else case)


def camel(name):
    first, *rest = name.lower().split("_")
    return first + "".join(word.title() for word in rest)


def stock(name, total=40, ours=None, scores=None, **options):
    config = {"type": name, **{camel(key): value for key, value in options.items()}, **(ours or {})}
    length = {"total_steps": total} if name == "OneCycleLR" else {}
    record(config, lambda optimizer: getattr(S, name)(optimizer, **options, **length), total, scores)


def formula(config, factor):
    record(config, lambda optimizer: S.LambdaLR(optimizer, factor))


for total in (1, 2, 3, 7, 40):
    stock("OneCycleLR", total, max_lr=1.0)
    stock("OneCycleLR", total, max_lr=[1.0, 0.1], three_phase=True, base_momentum=[0.8, 0.7])
stock("OneCycleLR", max_lr=0.5, anneal_strategy="linear", pct_start=0.05, div_factor=10, final_div_factor=100)
stock("OneCycleLR", max_lr=0.5, cycle_momentum=False, pct_start=0.0)
stock("StepLR", step_size=7)
stock("StepLR", step_size=2, gamma=0.5, ours={"interval": "epoch"})
stock("MultiStepLR", milestones=[3, 3, 20], ours={"interval": "step"})
stock("MultiStepLR", milestones=[2, 5], gamma=0.3, ours={"interval": "epoch"})
stock("ExponentialLR", gamma=0.9)
stock("LinearLR")
stock("CosineAnnealingLR", T_max=15, eta_min=0.001)
stock("CosineAnnealingWarmRestarts", T_0=6)
stock("CosineAnnealingWarmRestarts", T_0=3, T_mult=2, eta_min=0.001)
record({"type": "CosineAnnealingLR"}, lambda optimizer: S.CosineAnnealingLR(optimizer, 40))
record({"type": "CosineAnnealingLR", "interval": "epoch"}, lambda optimizer: S.CosineAnnealingLR(optimizer, 8))
record({"type": "MultiStepLR", "milestones": [0.5, 0.81]}, lambda optimizer: S.MultiStepLR(optimizer, [20, 33]))
record({"type": "PiecewiseConstantLR", "periods": [3, 2, 1]}, lambda optimizer: S.MultiStepLR(optimizer, [15, 25]))
record(
    {"type": "WarmupLR", "warmupEpochs": 2, "warmupScale": 0.1, "schedule": {"type": "ExponentialLR", "gamma": 0.9}},
    lambda o: S.ChainedScheduler([S.LinearLR(o, 0.1, total_iters=10), S.ExponentialLR(o, 0.9)]),
)
formula({"type": "PolyLR"}, lambda s: (1 - s / 41) ** 0.9)
formula({"type": "ExpLR"}, lambda s: 0.9 ** (s / 40))
formula(
    {"type": "MultiStepWithWarmupLR", "milestones": [0.6]},
    lambda s: (0.1 if s >= 24 else 1) * (1 - (1 - s / 2) * (1 - 1e-6) if s <= 2 else 1),
)
formula(
    {"type": "WarmupCosineLR", "warmupEpochs": 1.5},
    lambda s: s / 5 / 1.5 if s / 5 < 1.5 else (1 + math.cos(math.pi * (s / 5 - 1.5) / 6.5)) / 2,
)
noisy = [round(max(1 - step / 10, 0.3) + 0.05 * math.sin(step * 2.1), 3) for step in range(40)]
noisy[0] = noisy[12] = "NaN"
stock("ReduceLROnPlateau", scores=noisy)
stock("ReduceLROnPlateau", scores=noisy, patience=1, cooldown=2, factor=0.5, min_lr=[0.01, 0.0], eps=1e-3)
stock("ReduceLROnPlateau", scores=noisy[::-1], mode="max", patience=2, threshold=0.1)
stock("ReduceLROnPlateau", scores=noisy, patience=0, threshold=0.15, threshold_mode="abs")

result = {"torch": torch.__version__, "rates": RATES, "stepsPerEpoch": PER_EPOCH, "cases": cases}
Path(__file__).with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
