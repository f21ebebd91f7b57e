"""Writes segmentation.json: HDBSCAN and quantiles by scikit-learn, and both trainers' losses by PyTorch.

Run with NumPy 2.2 and any PyTorch: with NumPy 2.5, scikit-learn 1.9 fails inside cluster_selection_epsilon."""
import json, pathlib
from unittest import mock
import numpy as np, torch
from sklearn import datasets
from sklearn.cluster import HDBSCAN
from sklearn.preprocessing import QuantileTransformer

rng = np.random.default_rng(0)
blobs = datasets.make_blobs([150, 90, 60, 30], centers=[[0, 0], [4, 0], [4, 3], [9, 9]], cluster_std=[1, 0.4, 0.3, 0.1], random_state=0)[0]
sets = {
    "blobs and noise": np.vstack([blobs, rng.uniform(-4, 11, (50, 2))]),
    "moons": datasets.make_moons(300, noise=0.06, random_state=0)[0],
    "16 columns": datasets.make_blobs(200, 16, centers=5, cluster_std=2, random_state=0)[0],
    "one blob": rng.normal(size=(150, 3)),
    "repeated points": np.repeat(datasets.make_blobs(40, 2, centers=3, random_state=1)[0], 7, axis=0),
}
settings = [(10, 5, 0, False), (15, 15, 0, False), (8, 2, 0.8, False), (20, 4, 0, True), (12, 3, 1.2, True)]
clusterings = []
for name, points in sets.items():
    points = points.round(3)
    cases = []
    for size, samples, epsilon, single in settings:
        peer = HDBSCAN(size, samples + 1, cluster_selection_epsilon=epsilon, allow_single_cluster=single, copy=True)
        options = dict(minClusterSize=size, minSamples=samples, clusterSelectionEpsilon=epsilon, allowSingleCluster=single)
        # A point as near to two clusters as to its own neighbours joins the one whose edge NumPy happens to sort first,
        # which depends on the processor. So there are two answers: as it comes, and with ties from last to first.
        with mock.patch("numpy.argsort", lambda lengths: np.lexsort((-np.arange(len(lengths)), lengths))):
            stable = peer.fit_predict(points).tolist()
        cases.append(dict(options=options, labels=peer.fit_predict(points).tolist(), stable=stable))
    clusterings.append(dict(name=name, points=points.tolist(), cases=cases))

quantiles = []
for values in [rng.gamma(2, 0.2, 1500).round(3), rng.random(40).round(4), np.array([0.2, 0.5, 0.5, 0.5, 0.9, 1.4, 1.4]), np.array([0.7])]:
    queries = np.concatenate([[0, 2, values.min(), values.max(), values.min() + 1e-5], values[:7], rng.uniform(0, 1.5, 25).round(5)])
    for output in ["normal", "uniform"]:
        peer = QuantileTransformer(n_quantiles=min(1000, len(values)), output_distribution=output).fit(values[:, None])
        quantiles.append(dict(output=output, queries=queries.tolist(), expected=peer.transform(queries[:, None]).ravel().tolist()))
        quantiles[-1].update(values=values.tolist() if output == "normal" else None)


def leaf(*shape):
    return torch.tensor(rng.normal(size=shape).round(2) * 0.5, requires_grad=True)


own, wider, ids = leaf(2, 6, 4), leaf(2, 6, 4), [[0, 0, 1, -1, 1, 2], [3, 3, 3, 0, -1, 0]]
pairs = [(b, i, j) for b in range(2) for j in range(6) for i in range(j + 1) if -1 not in (ids[b][i], ids[b][j])]
same = [(b, i, j) for b, i, j in pairs if i < j and ids[b][i] == ids[b][j]]
terms = [
    torch.stack([(own[b, i] - own[b, j]).norm() for b, i, j in same]),
    torch.stack([(wider[b, i] - wider[b, j]).norm() for b, i, j in same]),
    torch.stack([(1 - (own[b, i] - own[b, j]).norm()).relu() for b, i, j in pairs if ids[b][i] != ids[b][j]]),
]
loss = sum(term.sum() for term in terms) / len(pairs)
loss.backward()
grouping = dict(own=own.tolist(), wider=wider.tolist(), ids=ids, loss=loss.item(), pairs=len(pairs), terms=[term.mean().item() for term in terms], gradients=[own.grad.tolist(), wider.grad.tolist()])

logits, labels = leaf(12, 4), torch.tensor([0, 1, -1, 3, 1, 1, 0, -1, 3, 3, 0, 1])
probabilities, kept = logits.softmax(1)[labels != -1], labels[labels != -1]
losses = []
for label in kept.unique():
    errors, order = ((kept == label).double() - probabilities[:, label]).abs().sort(descending=True)
    truth = (kept == label).double()[order]
    jaccard = 1 - (truth.sum() - truth.cumsum(0)) / (truth.sum() + (1 - truth).cumsum(0))
    losses.append(errors @ jaccard.diff(prepend=torch.zeros(1)))
loss = torch.stack(losses).mean()
loss.backward()
lovasz = dict(logits=logits.tolist(), labels=labels.tolist(), loss=loss.item(), gradient=logits.grad.tolist())

result = dict(clusterings=clusterings, quantiles=quantiles, grouping=grouping, lovasz=lovasz)
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
