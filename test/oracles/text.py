"""Writes text.json: a tiny ABINet in PyTorch (float64) with its outputs, losses and gradients, and the text metrics."""

import json
import math
import random
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_dtype(torch.float64)
torch.manual_seed(3)
random.seed(3)
E, HEADS, FF, T, C, ROUNDS, KEY = 8, 2, 12, 5, 4, 2, 4


def code(length):
    angle = torch.arange(length)[:, None] / 10000 ** (torch.arange(0, E, 2) / E)
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(1)


def lengths_of(logits):
    return torch.tensor([row.index(0) + 1 if 0 in row else T for row in logits.argmax(-1).tolist()])


class Block(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(),
            nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width))
        changes = stride != 1 or inputs != width
        self.shortcut = nn.Sequential(
            nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)) if changes else nn.Identity()

    def forward(self, x):
        return F.relu(self.body(x) + self.shortcut(x))


def level(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU())


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([level(E, KEY, (1, 2)), level(KEY, KEY, 2), level(KEY, KEY, 2)])
        self.up = nn.ModuleList([level(KEY, KEY), level(KEY, KEY), level(KEY, E)])
        self.query = nn.Linear(E, E)

    def forward(self, x):
        a = self.down[0](x)
        b = self.down[1](a)
        k = self.down[2](b)
        k = self.up[0](F.interpolate(k, scale_factor=2)) + b
        k = self.up[1](F.interpolate(k, scale_factor=2)) + a
        k = self.up[2](F.interpolate(k, size=x.shape[2:]))
        weights = (self.query(code(T)) @ k.flatten(2) / math.sqrt(E)).softmax(-1)
        return weights @ x.flatten(2).mT, weights


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.resnet = nn.Sequential(
            nn.Conv2d(3, 4, 3, 1, 1, bias=False), nn.BatchNorm2d(4), nn.ReLU(),
            Block(4, 4, 2), Block(4, 4, 1), Block(4, E, 2))
        self.encoder = nn.ModuleList([nn.TransformerEncoderLayer(E, HEADS, FF, 0, batch_first=True)])
        self.attention = Attention()
        self.classifier = nn.Linear(E, C)

    def forward(self, images):
        x = self.resnet(images)
        cells = x.flatten(2).mT
        feature, weights = self.attention(self.encoder[0](cells + code(cells.shape[1])).mT.reshape(x.shape))
        return self.classifier(feature), feature, weights


class Cloze(nn.Module):
    def __init__(self):
        super().__init__()
        self.multihead_attn = nn.MultiheadAttention(E, HEADS, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(E, FF), nn.Linear(FF, E)
        self.norm1, self.norm2 = nn.LayerNorm(E), nn.LayerNorm(E)

    def forward(self, x, memory, padding):
        own = torch.eye(T, dtype=torch.bool)
        x = self.norm1(x + self.multihead_attn(x, memory, memory, attn_mask=own, key_padding_mask=padding)[0])
        return self.norm2(x + self.linear2(F.relu(self.linear1(x))))


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.projection = nn.Linear(C, E, bias=False)
        self.layers = nn.ModuleList([Cloze(), Cloze()])
        self.classifier = nn.Linear(E, C)

    def forward(self, probabilities, lengths):
        memory = self.projection(probabilities.detach()) + code(T)
        x = code(T).expand(len(lengths), T, E)
        for layer in self.layers:
            x = layer(x, memory, torch.arange(T) >= lengths[:, None])
        return self.classifier(x), x


class ABINet(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision, self.language = Vision(), Language()
        self.alignment = nn.ModuleDict({"gate": nn.Linear(2 * E, E), "classifier": nn.Linear(E, C)})

    def forward(self, images):
        seen, feature, weights = self.vision(images)
        logits, aligned, corrected = seen, [], []
        for _ in range(ROUNDS):
            guess, context = self.language(logits.softmax(-1), lengths_of(logits).clamp(2, T))
            gate = self.alignment["gate"](torch.cat([context, feature], 2)).sigmoid()
            logits = self.alignment["classifier"](gate * feature + (1 - gate) * context)
            aligned.append(logits)
            corrected.append(guess)
        return {"alignment": aligned, "language": corrected, "vision": [seen]}, weights


def flat(tensor):
    return [float(f"{value:.6g}") for value in tensor.flatten().tolist()]


def model_case():
    model = ABINet()
    images = (torch.arange(3 * 16 * 64 * 3) ** 2 % 1009 / 250 - 2).reshape(3, 16, 64, 3).permute(0, 3, 1, 2)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.add_(0.1 * torch.randn_like(parameter)).mul_(8 if "query" in name else 1)
            parameter.copy_(parameter.round(decimals=3))
        # Centred logits make every class win somewhere, so that the predicted lengths differ.
        for name, head in [("vision", model.vision.classifier), ("alignment", model.alignment["classifier"])]:
            head.bias.sub_(model(images)[0][name][0].mean((0, 1)).round(decimals=3))
    state = {name: {"shape": list(value.shape), "values": flat(value)}
             for name, value in model.state_dict().items() if "num_batches" not in name}
    labels, lengths = torch.tensor([[1, 2, 3, 1, 0], [3, 0, 0, 0, 0], [2, 2, 0, 0, 0]]), [5, 2, 3]
    branches, weights = model(images)
    losses = {}
    for name, weight in {"alignment": 1, "language": 0.5, "vision": 2}.items():
        rows = torch.cat([sample[:n] for logits in branches[name] for sample, n in zip(logits, lengths)])
        wanted = torch.cat([sample[:n] for sample, n in zip(labels, lengths)] * len(branches[name]))
        losses[f"{name}Loss"] = weight * F.cross_entropy(rows, wanted)
    sum(losses.values()).backward()
    results = [logits for rounds in branches.values() for logits in rounds]
    return {
        "state": state, "labels": labels.tolist(), "targetLengths": lengths,
        "logits": [flat(logits) for logits in results], "lengths": [lengths_of(logits).tolist() for logits in results],
        "attention": flat(weights), "losses": {name: loss.item() for name, loss in losses.items()},
        "gradientNorms": {name: parameter.grad.norm().item() for name, parameter in model.named_parameters()},
        "evaluated": flat(model.eval()(images)[0]["alignment"][-1]),
    }


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


def accuracy_case(case_sensitive):
    characters = "abA\u00e9\U0001f600\U0001f601"
    word = lambda: "".join(random.choices(characters, k=random.randint(0, 6)))
    truths = [word() for _ in range(200)]
    pairs = [(g, random.choice([g, g.lower(), g[1:], word()])) for g in truths]
    cased = pairs if case_sensitive else [(g.lower(), p.lower()) for g, p in pairs]
    edits = [levenshtein(g, p) for g, p in cased]
    scores = {
        "ccr": sum(x == y for g, p in cased for x, y in zip(g, p)) / sum(len(g) for g, _ in cased),
        "cwr": sum(g == p for g, p in cased) / len(cased),
        "ted": sum(edits),
        "ned": sum(d / max(len(g), 1) for d, (g, _) in zip(edits, cased)),
        "ted/w": sum(edits) / len(cased),
    }
    return {"characters": characters, "caseSensitive": case_sensitive, "pairs": pairs, "scores": scores}


def top_k_case():
    lengths = torch.randint(2, T + 1, (60,))
    within = torch.arange(T) < lengths[:, None]
    labels = torch.randint(1, C, (60, T)) * (torch.arange(T) < lengths[:, None] - 1)
    # Small whole numbers make many ties.
    logits = torch.randint(0, 4, (60, T, C)) + 2 * F.one_hot(labels, C)
    order = logits.sort(dim=-1, descending=True, stable=True).indices
    scores = {}
    for k in (1, 2, 9):
        right = (order[..., :k] == labels[..., None]).any(-1)
        words = (right | ~within).all(1) & (lengths_of(logits) == lengths)
        scores[k] = {"ccr": right[within].double().mean().item(), "cwr": words.double().mean().item()}
    return {"logits": logits.tolist(), "labels": labels.tolist(), "lengths": lengths.tolist(), "scores": scores}


reference = {"model": model_case(), "accuracy": [accuracy_case(False), accuracy_case(True)], "topK": top_k_case()}
Path(__file__).with_suffix(".json").write_text(json.dumps(reference, separators=(",", ":")) + "\n")
print(reference["model"]["lengths"])
