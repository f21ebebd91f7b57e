"""Writes gradients.json: PyTorch's gradients where finite differences cannot tell (ties, kinks, zeros), and through
the ops that TensorFlow.js gets wrong. Images are channels-last, filters are [height, width, in, out]."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F

torch.manual_seed(0)
cases = {}


def first(x):
    return x.permute(0, 3, 1, 2)


def on_images(f):
    return lambda x, *rest: f(first(x), *rest).permute(0, 2, 3, 1)


def conv(x, w, **options):
    return on_images(lambda t: F.conv2d(t, w.permute(3, 2, 0, 1), **options))(x)


def noise(*shape):
    return (torch.randn(shape) * 50).round().div(100).tolist()


def flat(x):
    return [float(f"{value:.7g}") for value in x.flatten().tolist()]


def add(name, f, *inputs):
    """The loss is the sum of f's result times cos(1), cos(2), ..."""
    xs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in inputs]
    y = f(*xs)
    loss = (y.flatten() * torch.arange(1, y.numel() + 1, dtype=torch.float64).cos()).sum()
    cases[name] = {
        "inputs": [{"shape": list(x.shape), "values": flat(x)} for x in xs],
        "output": flat(y),
        "gradients": [flat(g) for g in torch.autograd.grad(loss, xs)],
    }


kinks = [-1.0, 0.0, 1.0, 6.0, 7.0]
for name, f in dict(abs=torch.abs, relu=F.relu, relu6=F.relu6, elu=F.elu, selu=F.selu).items():
    add(name, f, kinks)
add("leakyRelu", lambda x: F.leaky_relu(x, 0.2), kinks)
add("clipByValue", lambda x: x.clamp(0, 6), kinks)
add("maximum", torch.maximum, kinks, [0.0])
add("minimum", torch.minimum, kinks, [1.0])
ties = [[1.0, 3.0, 3.0], [2.0, 2.0, 2.0]]
add("max", lambda x: x.amax(1), ties)
add("min", lambda x: x.amin(1), ties)
add("logSumExp", lambda x: x.logsumexp(1), ties)
add("maxPool with ties", on_images(lambda x: F.max_pool2d(x, 2, 1)), torch.ones(1, 3, 3, 1).tolist())
zeros = [[2.0, 0.0, 3.0, 4.0], [2.0, 0.0, 3.0, 0.0], [0.0, 0.0, 0.0, 0.0]]
add("prod", lambda x: x.prod(1), zeros)
add("cumprod", lambda x: x.cumprod(1), zeros)
add("norm", lambda x: x.norm(dim=1), zeros)
add("pow", torch.pow, [0.0, 0.0, 0.0, 2.0], [0.0, 1.0, 2.0, 0.0])
add("where", lambda x: torch.where(x > 0, x, 0.0).clamp(min=1e-3).log(), kinks)
labels = torch.tensor([0.0, 1.0, 0.25], dtype=torch.float64)
add("sigmoidCrossEntropy", lambda x: F.binary_cross_entropy_with_logits(x, labels), [0.0, 0.0, 30.0])
add("binaryCrossentropy", lambda x: F.binary_cross_entropy(x, labels), [0.5, 0.5, 0.75])
add("softmaxCrossEntropy", lambda t, x: F.cross_entropy(x, t), [[0.5, 1.0, 0.0], [0.0, 0.0, 0.0]], noise(2, 3))

image = noise(1, 5, 5, 2)
add("mirrorPad", on_images(lambda x: F.pad(x, (2, 1, 1, 2), "reflect")), image)
for size in [(8, 7), (3, 2)]:
    add(f"resizeBilinear to {size[0]}", on_images(lambda x: F.interpolate(x, size, mode="bilinear")), image)
add("maxPool", on_images(lambda x: F.max_pool2d(x, 3, 2, 1)), image)
add("avgPool", on_images(lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)), image)
even = noise(1, 4, 4, 2)
add("maxPool, even", on_images(lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True)), even)
add("avgPool, even", on_images(lambda x: F.avg_pool2d(x, 3, 2, ceil_mode=True)), even)
add("dilated conv2d", lambda x, w: conv(x, w, dilation=2, padding=1), image, noise(3, 2, 2, 3))
add("gatherND", lambda x: x[[0, 1, 0], [1, 2, 1]], noise(2, 3, 2))
add("einsum", lambda a, b: torch.einsum("bij,jk->bki", a, b), noise(2, 2, 3), noise(3, 2))


def penalty(x, w1, scale, offset, w2, w3, w4):
    """A critic's gradient penalty: convolution, batch norm, depthwise and transposed convolutions, pooling, dense."""
    h = first(conv(x, w1, padding=1))
    h = F.leaky_relu(F.batch_norm(h, None, None, scale, offset, training=True, eps=1e-3), 0.2)
    h = F.conv2d(h, w2.permute(2, 3, 0, 1), groups=3).tanh()
    h = F.elu(F.conv_transpose2d(h, w3.permute(3, 2, 0, 1), stride=2))
    h = F.avg_pool2d(F.max_pool2d(h, 2), 2, 1).permute(0, 2, 3, 1).flatten(1)
    (slope,) = torch.autograd.grad((h @ w4).sigmoid().sum(), x, create_graph=True)
    return (slope.flatten(1).norm(dim=1) - 1).square()


add("penalty", penalty, noise(2, 4, 4, 2), noise(3, 3, 2, 3), noise(3), noise(3), noise(2, 2, 3, 1), noise(2, 2, 2, 3), noise(8, 1))

Path(__file__).with_suffix(".json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
