"""The time to a first result in a new process, and the memory that it takes, over ONNX Runtime's."""

import os
import statistics
import subprocess
import sys
import tempfile

from bench import models
from bench.engines import ONNX_RUNTIME, OURS
from bench.report import Table


def first_result(engine: str, name: str, threads: int, cache: str) -> tuple[float, float]:
    arguments = [engine, str(models.model_path(name)), str(models.case_paths(name)[0]), str(threads)]
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench.first_result", *arguments], env={**os.environ, "ISOMORPH_CACHE_DIR": cache}
    )
    seconds, megabytes = map(float, printed.split())
    return seconds, megabytes


def start_table(names: list[str], threads: int, rounds: int) -> Table:
    table = Table("Model", "ONNX Runtime", "Cold start", "Cached start", "ONNX Runtime's memory", "Our memory")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            cold, _ = first_result(OURS, name, threads, cache)
            turns = [
                (*first_result(ONNX_RUNTIME, name, threads, cache), *first_result(OURS, name, threads, cache))
                for _ in range(max(1, rounds // 3))
            ]
        peer, peer_memory, cached, memory = map(statistics.median, zip(*turns, strict=True))
        table.add(
            name,
            f"{peer:.3f} s",
            f"{cold:.1f} s, {cold / peer:.1f}x",
            f"{cached:.3f} s, {cached / peer:.2f}x",
            f"{peer_memory:.0f} MB",
            f"{memory:.0f} MB, {memory / peer_memory:.2f}x",
        )
    return table
