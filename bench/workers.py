"""The rate of two Ray workers on two nodes, beside that of two plain processes.

usage: python -m bench.cluster python -m bench.workers MODEL, for a model that takes one image of a fixed shape.
"""

import multiprocessing
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import ray

import isomorph
from bench.cluster import ON_A_NODE_OF_ITS_OWN, two_nodes
from bench.report import Table
from isomorph.ray import predictor

BLOCKS, ROWS, MARGIN = 40, 16, 6

model = isomorph.compile(sys.argv[1], threads=1)
(image,) = model.inputs
block = np.random.default_rng(0).random((ROWS, *np.array(image.shape)[1:]), np.float32)


def steady_rate(arrivals: list[float]) -> float:
    """Rows a second, from the times at which blocks came out, while both workers were busy."""
    steady = arrivals[MARGIN:-MARGIN]
    return ROWS * (len(steady) - 1) / (steady[-1] - steady[0])


def run_block(_: int) -> list[dict[str, Any]]:
    return [model.run({image.name: row[None]}) for row in block]


def plain_rate() -> float:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return steady_rate([time.perf_counter() for _ in pool.imap_unordered(run_block, range(BLOCKS))])


def ray_rate() -> float:
    with two_nodes():
        images = ray.data.from_numpy([block] * BLOCKS).rename_columns({"data": image.name}).materialize()
        pool = ray.data.ActorPoolStrategy(size=2)
        results = images.map_batches(predictor(model), batch_size=1, compute=pool, **ON_A_NODE_OF_ITS_OWN)
        return steady_rate([time.perf_counter() for _ in results.iter_batches(batch_size=ROWS)])


plain, on_ray = plain_rate(), ray_rate()
Table("Images a second", "Two processes", "Two Ray workers", "Ratio").add(
    Path(sys.argv[1]).parent.name, f"{plain:.1f}", f"{on_ray:.1f}", f"{on_ray / plain:.2f}"
)
