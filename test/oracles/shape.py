"""Writes shape.json: masked resizing and the gradient penalty from PyTorch; chamfer and depth scores from NumPy."""
import itertools
import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

rng = np.random.default_rng(0)


def draw(*shape):
    return rng.normal(size=shape).round(3)


def flat(values):
    values = values.detach().numpy() if torch.is_tensor(values) else np.asarray(values)
    return [float(f"{value:.7g}") for value in values.ravel()]


def resizing():
    values, mask = draw(2, 6, 7, 2), rng.uniform(0.25, 1, size=(2, 6, 7, 1)).round(2)
    cases = []
    for size in [(3, 3), (4, 9), (13, 5), (6, 7), (1, 2)]:
        x = torch.tensor(values, requires_grad=True)
        inside = torch.tensor(mask > 0.5).double()

        def resize(t):
            return F.interpolate(t.permute(0, 3, 1, 2), size, mode="bilinear", align_corners=False).permute(0, 2, 3, 1)

        share = resize(inside)
        kept = share > 0.5
        out = torch.where(kept, resize(x * inside) / (share + 1e-6), 20.0)
        out.sin().sum().backward()
        cases.append({"size": size, "values": flat(out), "mask": flat(kept.double()), "gradient": flat(x.grad)})
    return {"values": flat(values), "mask": flat(mask), "cases": cases}


def penalty():
    x, kernel, head = (torch.tensor(v, requires_grad=True) for v in [draw(3, 5, 5, 2), draw(3, 3, 2, 4) / 4, draw(4, 2)])
    features = F.conv2d(x.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), padding=1, stride=2).tanh()
    outputs = [(features.mean((2, 3)) @ head).sigmoid(), features.square()]
    cases = []
    for count in [1, 2]:
        slopes = [torch.autograd.grad(out.sum(), x, create_graph=True)[0] for out in outputs[:count]]
        value = sum(slope.square().flatten(1).sum(1) for slope in slopes) / count
        gradients = torch.autograd.grad(value.mean(), [x, kernel, head], retain_graph=True)
        cases.append({"count": count, "value": flat(value), "gradients": [flat(g) for g in gradients]})
    return {"x": flat(x), "kernel": flat(kernel), "head": flat(head), "cases": cases}


def normalize(points):
    return (points - points.mean(0)) / (np.ptp(points[:, :2], axis=0).max() + 1e-7)


def chamfer(a, b):
    distances = cdist(a, b)
    forth, back = distances.min(1), distances.min(0)
    shares = {t: ((forth < t).mean(), (back < t).mean()) for t in [0.005, 0.01, 0.02, 0.05, 0.1, 0.2]}
    f_scores = {str(t): 2 * p * r / (p + r) if p + r else 0 for t, (p, r) in shares.items()}
    mean = (forth.mean() + back.mean()) / 2
    return {"accuracy": forth.mean(), "completeness": back.mean(), "chamfer": mean, "fScores": f_scores}


def icp(a, b):
    for _ in range(50):
        partners = b[cdist(a, b).argmin(1)]
        rotation, _ = Rotation.align_vectors(partners - partners.mean(0), a - a.mean(0))
        a = rotation.apply(a - a.mean(0)) + partners.mean(0)
    return a


def clouds():
    truth = (draw(120, 3) * [1, 0.6, 1.5]).round(3)
    turn = Rotation.from_euler("xyz", [25, 110, -15], degrees=True)
    prediction = (2 * turn.apply(truth[:90] + 0.1 * draw(90, 3)) + 1).round(3)
    a, b = normalize(prediction), normalize(truth)
    angles = itertools.product(range(0, 360, 15), range(0, 360, 15), range(0, 360, 30))
    turned = (normalize(Rotation.from_euler("yxz", each, degrees=True).apply(a)) for each in angles)
    cases = [
        ({}, chamfer(a, b)),
        ({"normalize": False}, chamfer(prediction, truth)),
        ({"align": "icp"}, chamfer(icp(a, b), b)),
        ({"align": "rotations"}, min((chamfer(each, b) for each in turned), key=lambda scores: scores["chamfer"])),
    ]
    return {"prediction": prediction.tolist(), "truth": truth.tolist(), "cases": cases}


def depths():
    target = rng.uniform(0.5, 6, 80).round(3)
    prediction = (target * 3 * np.exp(0.25 * draw(80))).round(3)
    target[:3] = [0, -1, 0]
    mask = rng.uniform(0.3, 1, 80).round(2)
    keep = (mask > 0.5) & (target > 0)
    cases = []
    for options in [{}, {"depthCap": 3, "thresholds": [1.02, 1.1]}, {"predicts": "disparity", "depthCap": 50}]:
        p = prediction if "predicts" in options else 1 / (prediction + 1e-6)
        aligned = 1 / np.maximum(np.polyval(np.polyfit(p[keep], 1 / target[keep], 1), p), 1 / options.get("depthCap", 1e6))
        d, g = aligned[keep], target[keep]
        thresholds = options.get("thresholds", [1.25, 1.25**2, 1.25**3])
        scores = {f"d>{t}": (np.maximum(d / g, g / d) > t).mean() for t in thresholds}
        scores |= {"rmse": np.sqrt(((d - g) ** 2).mean()), "l1_err": abs(d - g).mean(), "abs_rel": (abs(d - g) / g).mean()}
        cases.append({"options": options, "scores": scores, "aligned": flat(aligned)})
    return {"maps": {"prediction": flat(prediction), "target": flat(target), "mask": flat(mask)}, "cases": cases}


result = {"resizing": resizing(), "penalty": penalty(), "clouds": clouds(), "depths": depths()}
Path(__file__).with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
