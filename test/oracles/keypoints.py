"""DarkFeat's network, geometry, losses, extraction and raw images, written plainly in PyTorch. Writes keypoints.json.

Inputs come from `values`, which the tests repeat. A large result is stored as its norm and six projections.
"""

import json
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)


def values(seed, *shape, low=0.0, high=1.0):
    state, out = seed * 7919 + 12345, []
    for _ in range(math.prod(shape)):
        state = state * 48271 % 2147483647
        out.append(low + (high - low) * state / 2147483647)
    return torch.tensor(np.float32(out).reshape(shape)).double()


def digest(x):
    x = x.detach().flatten()
    return [x.norm().item()] + [(x * values(900 + k, len(x), low=-1)).sum().item() for k in range(6)]


def with_gradients(loss, inputs):
    grads = torch.autograd.grad(loss, inputs, allow_unused=True, retain_graph=True)
    return {"loss": loss.item(), "gradients": [digest(torch.zeros_like(x) if g is None else g) for x, g in zip(inputs, grads)]}


class Network:
    def __init__(self):
        widths = [3, 8, 8, 16, 16, 32, 32, 32, 32, 32]
        shapes = [(3, 3, a, b) for a, b in zip(widths, widths[1:])] + [(1, 1, 32, 2), (2,)]
        self.weights = [values(100 + k, *shape, low=-0.1, high=0.1).requires_grad_() for k, shape in enumerate(shapes)]
        self.norms = [torch.nn.BatchNorm2d(width, affine=False) for width in widths[1:-1]]
        self.maxima = [1.0, 1.0, 1.0]

    def __call__(self, image, training=True):
        conv = lambda x, k, stride=1: F.conv2d(x, self.weights[k].permute(3, 2, 0, 1), stride=stride, padding=1)
        norm = lambda x, k: self.norms[k].train(training)(x)
        x1 = conv(norm(conv(image.permute(0, 3, 1, 2), 0), 0).relu(), 1).relu()
        x3 = conv(norm(conv(norm(x1, 1), 2, 2), 2).relu(), 3).relu()
        x = norm(conv(norm(x3, 3), 4, 2), 4).relu()
        for k in (5, 6, 7):
            x = norm(conv(x, k), k).relu()
        desc, score = conv(x, 8), 0
        for k, (x, d) in enumerate(zip((x1, x3, desc), (3, 2, 1))):
            if training:
                self.maxima[k] = 0.99 * self.maxima[k] + 0.01 * x.max().item()
            y = x / self.maxima[k]
            box = torch.ones(y.shape[1], 1, 3, 3) / 9
            alpha = F.softplus(y - F.conv2d(F.pad(y, [d] * 4, mode="reflect"), box, dilation=d, groups=y.shape[1]))
            level = (alpha * F.softplus(y - y.mean(1, keepdim=True))).amax(1, keepdim=True)
            score = score + (k + 1) / 6 * F.interpolate(level, image.shape[1:3], mode="bilinear", align_corners=True)
        conf = F.conv2d(desc**2, self.weights[9].permute(3, 2, 0, 1), self.weights[10]).softmax(1)[:, 1:]
        return [x.permute(0, 2, 3, 1) for x in (desc, score, conf)]


def read(grid, points):
    """Bilinear, from [height, width, channels] at [..., 2]."""
    limit = torch.tensor(grid.shape[:2]) - 1
    low, high = (torch.minimum(x.long().clamp(min=0), limit) for x in (points.floor(), points.ceil()))
    down, across = (points - low)[..., None].unbind(-2)
    row = lambda r: grid[r, low[..., 1]] * (1 - across) + grid[r, high[..., 1]] * across
    return row(low[..., 0]) * (1 - down) + row(high[..., 0]) * down


def describe(grid, points):
    return F.normalize(read(grid, points / 4), dim=-1)


CAMERAS = {
    "originalSize0": [64, 96],
    "originalSize1": [80, 64],
    "intrinsics0": [60, 0.5, 31, 0, 92, 47, 0, 0, 1],
    "intrinsics1": [77, 0, 41, 0, 60, 30, 0, 0, 1],
    "pose": [0.9950042, -0.0998334, 0, 0.11, 0.0998334, 0.9950042, 0, -0.07, 0, 0, 1, 0.1],
}


def depths():
    pair = [values(50 + k, 32, 32, 1, low=1.94 + k / 10, high=2.06 + k / 10) for k in range(2)]
    return [depth * (values(60 + k, 32, 32, 1) > 0.1) for k, depth in enumerate(pair)]


def warp(depth0, depth1, validate):
    height, width = depth0.shape[:2]
    K = []
    for k in "01":
        w, h = CAMERAS["originalSize" + k]
        K.append(np.reshape(CAMERAS["intrinsics" + k], (3, 3)) / np.array([[w / width], [h / height], [1]]))
    pose, found = np.reshape(CAMERAS["pose"], (3, 4)), []
    for r, c in np.ndindex(height, width):
        z0 = depth0[r, c].item()
        Y = pose[:, :3] @ (z0 * np.linalg.inv(K[0]) @ [c, r, 1]) + pose[:, 3]
        u, v, _ = K[1] @ Y / Y[2]
        corners = [(i, j) for i in (math.floor(v), math.ceil(v)) for j in (math.floor(u), math.ceil(u))]
        if z0 > 0 and Y[2] > 0 and all(0 <= i < height and 0 <= j < width and depth1[i, j] > 0 for i, j in corners):
            if not validate or abs(Y[2] - read(depth1, torch.tensor([v, u])).item()) < 0.05:
                found.append([r, c, v, u])
    found = torch.tensor(found)
    return found[:, :2], found[:, 2:]


def detector(out0, out1, pairs, kind="HARD_CONTRASTIVE", radius=12, weighted=True):
    losses, accuracies = [], []
    for b, (p0, p1) in enumerate(pairs):
        n = len(p0)
        if n < 32:
            continue
        S = describe(out0[0][b], p0) @ describe(out1[0][b], p1).T
        D, eye = (2 - 2 * S).clamp(min=1e-6).sqrt(), torch.eye(n)
        R, C = (((p[:, None] - p).norm(dim=-1) <= radius) * (1 - eye) * (radius > 0) for p in (p1, p0))
        term, bad = 0, 0
        for s, d, mask in ((S, D, R), (S.T, D.T, C.T)):
            hardest = (d + 10 * eye + 10 * (d <= 0.008) + 10 * mask).amin(1)
            if kind == "HARD_CONTRASTIVE":
                term = term + (d.diag() - 0.2).relu() + (1 - hardest).relu()
            elif kind == "HARD_TRIPLET":
                term = term + (1 + d.diag() - hardest).relu()
            else:
                s = s.clamp(-1, 1)
                P = -512 * (s.diag() - 0.9) * (1.1 - s.diag()).relu().detach()
                t = s - 128 * (eye + mask)
                term = term + F.softplus(P + (512 * (t - 0.1) * (t + 0.1).relu().detach()).logsumexp(1)) / 512
            bad += ((d < d.diag()[:, None]) & (mask == 0)).any(1).sum().item()
        w = (read(out0[1][b], p0) * read(out1[1][b], p1))[:, 0]
        losses.append((w * term / 2).sum() / (w.sum() + 1e-6) if weighted else (term / 2).mean())
        accuracies.append(1 - bad / (2 * n))
    return sum(losses) / len(pairs), float(np.mean(accuracies))


def rank(out0, out1, pairs, border, distractors=True):
    """Every inner point is a query and a distractor, so nothing depends on a draw."""
    size = torch.tensor(out0[1].shape[1:3])
    grid = torch.cartesian_prod(torch.arange(-7.0, 8), torch.arange(-7.0, 8))
    near, far = grid[grid.norm(dim=1) <= 3], grid[(grid.norm(dim=1) >= 5) & (grid.norm(dim=1) <= 7)]
    assert (len(near), len(far)) == (29, 80)
    pairs = [(p0[keep], p1[keep]) for p0, p1 in pairs for keep in [((p0 >= border) & (p0 < size - border)).all(1)]]
    assert len({len(p0) for p0, _ in pairs}) == 1
    precisions, confidences = [], []
    for b, (p0, p1) in enumerate(pairs):
        query = describe(out0[0][b], p0)
        around = lambda offsets: torch.minimum((p1[:, None] + offsets).clamp(min=0), size - 1)
        similar = lambda offsets: (query[:, None] * describe(out1[0][b], around(offsets))).sum(-1)
        positive, best = similar(near).max(1)
        conf = (read(out0[2][b], p0 / 4) + read(out1[2][b], around(near)[range(len(p0)), best] / 4))[:, 0] / 2
        scores = [positive[:, None], similar(far)]
        for other, (_, q1) in enumerate(pairs if distractors else []):
            close = ((p1[:, None] - q1).norm(dim=-1) < 5) & (other == b)
            scores.append((query @ describe(out1[0][other], q1).T).masked_fill(close, 0))
        q = (1 - 19 * (torch.cat(scores, 1).clamp(0, 1)[..., None] - (1 - torch.arange(20) / 19)).abs()).relu()
        r = q[:, 0]
        ap = (r / r.sum(1, keepdim=True) * r.cumsum(1) / (1e-16 + q.sum(1).cumsum(1))).sum(1)
        counts = ((p1 >= 0) & (p1 < size)).all(1)
        precisions.append(ap[counts])
        confidences.append(conf[counts])
    return torch.cat(precisions), torch.cat(confidences)


def reliability(ap, c, base=0.3):
    return (1 - ap * c - (1 - c) * base).mean()


def noise_reliability(clean, noisy, pairs, border):
    (ap, _), (noisy_ap, c) = rank(*clean, pairs, border), rank(*noisy, pairs, border)
    return reliability(ap, c, 0.25), (1 - (ap - noisy_ap).clamp(0, 1) * (1 - c) - 0.2 * c).mean()


def extract(score, count=256, threshold=0, edgeThreshold=0, nmsSize=3, border=5):
    s = score.detach()[..., 0].numpy()
    at = lambda r, c: s[r, c] if 0 <= r < s.shape[0] and 0 <= c < s.shape[1] else 0
    found, h = [], nmsSize // 2
    for r, c in np.ndindex(s.shape):
        rr, cc = at(r - 3, c) - 2 * s[r, c] + at(r + 3, c), at(r, c - 3) - 2 * s[r, c] + at(r, c + 3)
        det = rr * cc - ((at(r - 3, c - 3) - at(r - 3, c + 3) - at(r + 3, c - 3) + at(r + 3, c + 3)) / 4) ** 2
        if s[r, c] <= threshold or min(r, c, s.shape[0] - 1 - r, s.shape[1] - 1 - c) < border:
            continue
        if s[r, c] != s[max(0, r - h) : r + h + 1, max(0, c - h) : c + h + 1].max():
            continue
        if not edgeThreshold or (det > 0 and (rr + cc) ** 2 / det <= (edgeThreshold + 1) ** 2 / edgeThreshold):
            found.append((r, c))
    return sorted(found, key=lambda p: -s[p])[:count]


def score_loss(clean, noisy, count):
    total = 0
    for s, t in zip(clean, noisy):
        mask = torch.zeros_like(s, dtype=torch.bool)
        for r, c in extract(s, count, -1, 10):
            mask[r - 1 : r + 2, c - 1 : c + 2] = True
        total = total + (s - t).abs()[mask].mean() + (t - s - 0.1).relu()[~mask].mean()
    return total / len(clean)


def inputs(rgb):
    """The five input types of a batch; `rgb` and `gray` are developed from the raw image."""
    B, W, g = 2048, 16383, torch.tensor([2020, 1024, 1458]) / 2020
    level = lambda x: (x - B).clamp(0, W - B) / W
    sites = torch.zeros_like(rgb)
    sites[:, ::2, ::2, 0] = sites[:, ::2, 1::2, 1] = sites[:, 1::2, ::2, 1] = sites[:, 1::2, 1::2, 2] = 1
    planes = (W * rgb.clamp(0, 1) ** 2.2 / g + B) * sites
    raw = planes.sum(-1)
    full, cross = [[1, 2, 1], [2, 4, 2], [1, 2, 1]], [[0, 1, 0], [1, 4, 1], [0, 1, 0]]
    padded = F.pad(planes.permute(0, 3, 1, 2), [1] * 4, mode="reflect")
    linear = level(F.conv2d(padded, torch.tensor([full, cross, full])[:, None] / 4, groups=3)).permute(0, 2, 3, 1)
    developed, gray = ((g * linear) ** (1 / 2.2)).clamp(0, 1), rgb.mean(-1)
    packed = level(torch.stack([raw[:, ::2, ::2], raw[:, ::2, 1::2], raw[:, 1::2, 1::2], raw[:, 1::2, ::2]], -1))
    luma = linear @ torch.tensor([0.299, 0.587, 0.114])
    return {
        "rgb": [(x - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225]) for x in (rgb, developed)],
        "gray": [(x.mean(-1) - gray.mean()) / gray.std() for x in (rgb, developed)],
        "raw": [packed] * 2,
        "raw-demosaic": [linear] * 2,
        "raw-gray": [luma] * 2,
    }


def features(seed, batch):
    desc = values(1, batch, 10, 12, 6, low=-1) + values(seed, batch, 10, 12, 6, low=-0.3, high=0.3)
    return [x.requires_grad_() for x in (desc, values(seed + 1, batch, 40, 48, 1), values(seed + 2, batch, 10, 12, 1))]


def points(seed, count):
    p0 = torch.stack([values(seed, count, low=8, high=32), values(seed + 1, count, low=8, high=40)], 1).floor()
    return p0, p0 + values(seed + 2, count, 2, low=-1.5, high=1.5)


out = {"cameras": CAMERAS}

net, image = Network(), values(2, 2, 18, 22, 3)
maps = net(image)
probe = sum((x * values(3 + k, *x.shape, low=-1)).sum() for k, x in enumerate(maps))
out["network"] = {"training": [digest(x) for x in maps], **with_gradients(probe, net.weights), "maxima": net.maxima}
out["network"]["evaluation"] = [digest(x) for x in net(image, False)]

desc, score, conf = (x[0] for x in Network()(inputs(values(6, 1, 40, 48, 3))["raw-demosaic"][0], False))
score = score * F.interpolate(conf.permute(2, 0, 1)[None], (40, 48), mode="bilinear", align_corners=True)[0].permute(1, 2, 0)
found = extract(score, 12, 0, 10)
out["inference"] = {
    "points": [[c, r] for r, c in found],
    "scores": [score[p].item() for p in found],
    "descriptors": digest(describe(desc, torch.tensor(found).double())),
}

out["warp"] = {}
for name in ("all", "visible"):
    p0, p1 = warp(*depths(), name == "visible")
    out["warp"][name] = {"indices": (p0 @ torch.tensor([32.0, 1])).long().tolist(), "positions1": digest(p1)}

out0, out1, pairs = features(10, 3), features(20, 3), [points(30, 40), points(33, 31), points(36, 55)]
out["detector"] = []
for kind in ("HARD_CONTRASTIVE", "HARD_TRIPLET", "CIRCLE"):
    for radius, weighted in ((12, True), (0, True), (5, False), (100, True)):
        loss, accuracy = detector(out0, out1, pairs, kind, radius, weighted)
        options = {"type": kind, "safeRadius": radius, "weighted": weighted}
        out["detector"].append({"options": options, "accuracy": accuracy, **with_gradients(loss, out0 + out1)})

clean, noisy = [features(10, 2), features(20, 2)], [features(70, 2), features(80, 2)]
# After the common points: one in the border, one whose match is outside, and one whose neighbours leave the image.
odd = torch.tensor([[3.0, 20], [10, 10], [30, 38]]), torch.tensor([[3.5, 20], [-2, 10], [38.5, 46.25]])
pairs = [[torch.cat(both) for both in zip(points(seed, 24), odd)] for seed in (30, 33)]
ranked, flat = rank(*clean, pairs, 8), clean[0] + clean[1]
out["reliability"] = {
    "default": with_gradients(reliability(*ranked), flat),
    "plain": with_gradients((1 - ranked[0]).mean(), flat),
    "alone": with_gradients(reliability(*rank(*clean, pairs, 8, False), 0.5), flat),
}
for name, loss in zip(("reliable", "robust"), noise_reliability(clean, noisy, pairs, 8)):
    out["reliability"][name] = with_gradients(loss, flat + noisy[0] + noisy[1])
out["score"] = with_gradients(score_loss(clean[0][1], noisy[0][1], 20), [clean[0][1], noisy[0][1]])

selections = [{}, {"count": 5}, {"edgeThreshold": 1.5}, {"nmsSize": 0, "threshold": 0.97, "border": 0}, {"nmsSize": 5, "border": 0, "edgeThreshold": 2}]
out["selection"] = [{"options": o, "positions": [extract(s, **o) for s in clean[0][1]]} for o in selections]
out["inputs"] = {name: [digest(x) for x in both] for name, both in inputs(values(7, 2, 6, 8, 3)).items()}

out["stages"] = []
visible, every = [warp(*depths(), True)] * 2, [warp(*depths(), False)] * 2
for stage in (1, 2, 3):
    net = Network()
    clean, noisy = ([net(inputs(values(seed, 2, 32, 32, 3))["rgb"][k]) for seed in (8, 9)] for k in (0, 1))
    loss = detector(*clean, visible)[0]
    if stage == 2:
        loss = loss + reliability(*rank(*clean, every, 8))
    if stage == 3:
        loss = loss + detector(*noisy, visible)[0] + sum(score_loss(a[1], b[1], 512) for a, b in zip(clean, noisy))
        loss = loss + 0.25 * sum(noise_reliability(clean, noisy, every, 8))
    out["stages"].append(with_gradients(loss, net.weights))

short = json.loads(json.dumps(out), parse_float=lambda text: float(f"{float(text):.8g}"))
Path(__file__).with_suffix(".json").write_text(json.dumps(short, separators=(",", ":")) + "\n")
