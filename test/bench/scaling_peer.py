"""The peer of scaling.mjs: `resnet` under DistributedDataParallel on Gloo, channels-last with fused Adam.

usage: python scaling_peer.py WARMUP_STEPS STEPS
"""

import json
import multiprocessing
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch_peer import WORKLOADS

WARMUP_STEPS, STEPS = map(int, sys.argv[1:])


def step_ms(rank, ranks, batch, folder, results):
    torch.set_num_threads(1)
    model, x, y = WORKLOADS["resnet"]()
    model = model.to(memory_format=torch.channels_last)
    x, y = x[:batch].contiguous(memory_format=torch.channels_last), y[:batch]
    if ranks > 1:
        dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=ranks)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    times = []
    for _ in range(WARMUP_STEPS + STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
    if rank == 0:
        results.put(statistics.median(times[WARMUP_STEPS:]) * 1e3)
    if ranks > 1:
        dist.destroy_process_group()


def measure(ranks, batch):
    results = multiprocessing.get_context("fork").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(step_ms, (ranks, batch, folder, results), ranks, start_method="fork")
    return results.get()


print("RESULT", json.dumps([measure(1, 64), measure(2, 32), measure(2, 64)]))
