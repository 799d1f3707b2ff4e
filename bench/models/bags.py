"""Models made of nn.EmbeddingBag, which PyTorch's default exporter writes as a loop over slices."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import Feeds
from bench.models.exports import as_module, export_varying
from bench.models.samples import Cases


def dlrm(path: Path) -> Cases:
    """A recommender: eight tables, and the dot products of their sums."""
    import torch
    from torch import nn

    def perceptron(*widths: int) -> Any:
        return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])

    def forward(layers: Any, dense: Any, ids: Any, offsets: Any) -> Any:
        x = layers.bottom(dense)
        z = torch.stack([x] + [table(ids[i], offsets) for i, table in enumerate(layers.tables)], 1)
        return layers.top(torch.cat([x, (z @ z.transpose(1, 2))[:, rows, columns]], 1)).sigmoid()

    def feeds(batch: int) -> Feeds:
        dense, ids = random.standard_normal((batch, 13), np.float32), random.integers(20000, size=(8, 10 * batch))
        return {"dense": dense, "ids": ids, "offsets": np.arange(batch) * 10}

    torch.manual_seed(0)
    random = np.random.default_rng(0)
    rows, columns = torch.triu_indices(9, 9, 1)
    tables = nn.ModuleList(nn.EmbeddingBag(20000, 32, mode="sum") for _ in range(8))
    layers = nn.ModuleDict({"bottom": perceptron(13, 256, 32), "tables": tables, "top": perceptron(68, 256, 128, 1)})
    cases = {"default": feeds(256), "other": feeds(1)}
    axes = {"dense": {0: "batch"}, "ids": {1: "ids"}, "offsets": {0: "batch"}}
    export_varying(as_module(layers, forward), cases["default"], axes, path)
    return cases


def fasttext(path: Path) -> Cases:
    """A text classifier: the mean of the words' vectors, and one linear layer."""
    import torch
    from torch import nn

    def forward(layers: Any, ids: Any, offsets: Any) -> Any:
        return layers[1](layers[0](ids, offsets))

    def feeds(batch: int) -> Feeds:
        return {"ids": random.integers(5000, size=30 * batch), "offsets": np.arange(batch) * 30}

    torch.manual_seed(0)
    random = np.random.default_rng(0)
    layers = nn.ModuleList([nn.EmbeddingBag(5000, 64), nn.Linear(64, 4)])
    cases = {"default": feeds(64), "other": feeds(1)}
    export_varying(as_module(layers, forward), cases["default"], {"ids": {0: "ids"}, "offsets": {0: "batch"}}, path)
    return cases
