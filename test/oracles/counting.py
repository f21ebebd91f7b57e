"""Writes counting.json: CounTR's two models, its density targets and its inference, in PyTorch and SciPy."""
import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import nn

torch.set_default_dtype(torch.float64)
SIZE, PATCH, WIDE, NARROW, HEADS = 16, 4, 16, 8, 2
GRID = SIZE // PATCH


def wave(shape, phase):
    """Values that a test can make again, so that no weights need be stored."""
    i = torch.arange(int(np.prod(shape)), dtype=torch.float64)
    return torch.sin(0.37 * i * i + phase).reshape(shape)


def pixels(shape, phase):
    return (wave(shape, phase) / 2 + 0.5).movedim(-1, -3)


def positions(width):
    omega = 10000 ** (-torch.arange(width // 4) / (width // 4))
    rows, columns = torch.meshgrid(torch.arange(GRID), torch.arange(GRID), indexing="ij")
    x, y = columns.reshape(-1, 1) * omega, rows.reshape(-1, 1) * omega
    return torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], 1)


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, memory):
        q = self.qkv(x).chunk(3, -1)[0]
        _, k, v = self.qkv(memory).chunk(3, -1)
        q, k, v = (t.unflatten(-1, (HEADS, -1)).transpose(1, 2) for t in (q, k, v))
        weights = (q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5).softmax(-1)
        return self.proj((weights @ v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width, cross=False):
        super().__init__()
        self.norm1, self.attn, self.norm2 = nn.LayerNorm(width, 1e-6), Attention(width), nn.LayerNorm(width, 1e-6)
        if cross:
            self.cross, self.norm3 = Attention(width), nn.LayerNorm(width, 1e-6)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, x, memory=None):
        x = x + self.attn(self.norm1(x), self.norm1(x))
        if memory is not None:
            x = x + self.cross(self.norm2(x), memory)
        return x + self.mlp.fc2(F.gelu(self.mlp.fc1((self.norm2 if memory is None else self.norm3)(x))))


class Encoder(nn.Module):
    def __init__(self, cross):
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDE, PATCH, PATCH)})
        self.blocks = nn.Sequential(Block(WIDE), Block(WIDE))
        self.norm, self.decoder_embed = nn.LayerNorm(WIDE, 1e-6), nn.Linear(WIDE, NARROW)
        self.decoder_blocks = nn.Sequential(Block(NARROW, cross), Block(NARROW, cross))
        self.decoder_norm = nn.LayerNorm(NARROW, 1e-6)

    def tokens(self, images):
        return self.patch_embed.proj(images).flatten(2).transpose(1, 2) + positions(WIDE)


class Autoencoder(Encoder):
    def __init__(self):
        super().__init__(False)
        self.mask_token, self.decoder_pred = nn.Parameter(torch.zeros(1, 1, NARROW)), nn.Linear(NARROW, 3 * PATCH**2)

    def forward(self, images, visible, normalize):
        rows = torch.arange(len(images))[:, None]
        x = self.mask_token.repeat(len(images), GRID**2, 1)
        x[rows, visible] = self.decoder_embed(self.norm(self.blocks(self.tokens(images)[rows, visible])))
        prediction = self.decoder_pred(self.decoder_norm(self.decoder_blocks(x + positions(NARROW))))
        target = torch.einsum("nchpwq->nhwpqc", images.reshape(-1, 3, GRID, PATCH, GRID, PATCH)).reshape(prediction.shape)
        if normalize:
            target = (target - target.mean(-1, True)) / (target.var(-1, keepdim=True) + 1e-6).sqrt()
        return F.mse_loss(prediction, target), prediction


class Counter(Encoder):
    def __init__(self):
        super().__init__(True)
        self.shotToken = nn.Parameter(torch.zeros(NARROW))
        widths = [3, 4, 6, 7, NARROW]
        ends = [nn.MaxPool2d(2)] * 3 + [nn.AdaptiveAvgPool2d(1)]
        stage = lambda a, b, end: nn.Sequential(nn.Conv2d(a, b, 3, 1, 1), nn.InstanceNorm2d(b), nn.ReLU(), end)
        self.exemplars = nn.Sequential(*map(stage, widths, widths[1:], ends))
        stage = lambda a, *end: nn.Sequential(nn.Conv2d(a, 16, 3, 1, 1), nn.GroupNorm(8, 16), nn.ReLU(), *end)
        self.head = nn.Sequential(stage(NARROW), stage(16, nn.Conv2d(16, 1, 1)))

    def forward(self, images, exemplars, shots):
        x = self.decoder_embed(self.norm(self.blocks(self.tokens(images)))) + positions(NARROW)
        tokens = [self.exemplars(exemplars[:, shot]).flatten(1) for shot in range(shots)]
        memory = torch.stack(tokens or [self.shotToken.expand(len(images), -1)], 1)
        for block in self.decoder_blocks:
            x = block(x, memory)
        x = self.decoder_norm(x).transpose(1, 2).unflatten(2, (GRID, GRID))
        for stage in self.head:
            x = F.interpolate(stage(x), scale_factor=2, mode="bilinear", align_corners=False)
        return x[:, 0]


def fill(model):
    for phase, (name, weight) in enumerate(model.named_parameters()):
        weight.data = 0.3 * wave(weight.shape, phase) + (weight.ndim == 1 and name.endswith("weight"))
    return [[name, list(weight.shape)] for name, weight in model.named_parameters()]


def short(values):
    return [float(f"{value:.6g}") for value in np.asarray(values).ravel()]


def outcome(model, loss, output):
    model.zero_grad()
    loss.backward()
    norms = [0 if weight.grad is None else weight.grad.norm().item() for weight in model.parameters()]
    return {"loss": loss.item(), "output": short(output.detach()), "gradientNorms": short(norms)}


def resize(images, height, width):
    return F.interpolate(images, (height, width), mode="bilinear", antialias=True)


def slide(image, exemplars):
    width = image.shape[-1]
    padded = F.pad(image, (0, max(0, SIZE - width)))
    last = padded.shape[-1] - SIZE
    density = torch.full((SIZE, padded.shape[-1]), torch.nan)
    for start in sorted({*range(0, last + 1, -(-SIZE // 3)), last}):
        new = counter(padded[..., start : start + SIZE], exemplars, exemplars.shape[1])[0]
        old = density[:, start : start + SIZE]
        old.copy_(torch.where(old.isnan(), new, (old + new) / 2))
    return density[:, :width] / 60


@torch.no_grad()
def count(height, width, boxes):
    columns = PATCH * (SIZE * width // (PATCH * height))
    image = resize(pixels((1, height, width, 3), 5), SIZE, columns)
    scaled = [[int(v * s) for v, s in zip(box, [SIZE / height, columns / width] * 2)] for box in boxes]
    crops = [resize(image[..., y1 : y2 + 1, x1 : x2 + 1], 32, 32) for y1, x1, y2, x2 in scaled]
    exemplars = torch.stack(crops, 1) if crops else torch.zeros(1, 0)
    result = {"height": height, "width": width, "boxes": boxes}
    if any(max(y2 - y1, x2 - x1) < 10 * PATCH / 16 for y1, x1, y2, x2 in scaled):
        ys, xs = ([round(i * n / 3) for i in range(4)] for n in (SIZE, columns))
        tiles = [image[..., ys[i] : ys[i + 1], xs[j] : xs[j + 1]] for i in range(3) for j in range(3)]
        return {**result, "tiled": True, "raw": sum(slide(resize(t, SIZE, columns), exemplars).sum().item() for t in tiles)}
    density = slide(image, exemplars)
    each = np.mean([density[y1 : y2 + 1, x1 : x2 + 1].sum() for y1, x1, y2, x2 in scaled] or [0])
    return {**result, "tiled": False, "raw": density.sum().item(), "divisor": each if each > 1.8 else 1}


def target(sigma, radius):
    dots = np.zeros((6, 11))
    for x, y in POINTS:
        dots[min(5, int(y)), min(10, int(x))] += 1
    return {"sigma": sigma, "radius": radius, "map": short(60 * gaussian_filter(dots, sigma, radius=radius))}


POINTS = [[0, 0], [4.2, 2.9], [4.7, 2.1], [11, 6], [9.9, 0.5]]
VISIBLE = [[9, 0, 15, 4, 7], [2, 3, 14, 1, 8]]
images, crops = pixels((2, SIZE, SIZE, 3), 1), pixels((2, 3, 32, 32, 3), 2)
autoencoder, counter = Autoencoder(), Counter()
out = {"autoencoderWeights": fill(autoencoder), "counterWeights": fill(counter), "visible": VISIBLE, "points": POINTS}
out["autoencoder"] = [outcome(autoencoder, *autoencoder(images, torch.tensor(VISIBLE), n)) for n in (False, True)]
out["counter"] = []
for shots in range(3):
    density = counter(images, crops, shots)
    loss = ((wave((SIZE, SIZE), 4) > -0.8) * (density - wave(density.shape, 3)) ** 2).sum() / density.numel()
    out["counter"].append(outcome(counter, loss, density))
out["targets"] = [target(1, 4), target(4, 7)]
counter.head[1][3].bias.data.fill_(2)
out["counts"] = [
    count(32, 75, [[2, 4, 12, 15], [10, 40, 21, 50]]),
    count(32, 75, [[0, 4, 29, 35], [3, 40, 27, 70]]),
    count(40, 24, []),
    count(16, 24, [[5, 5, 12, 12], [3, 4, 5, 6]]),
]
Path(__file__).with_suffix(".json").write_text(json.dumps(out, separators=(",", ":")) + "\n")
