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
    seconds = "ONNX Runtime s", "Cold s", "Cold ratio", "Cached s", "Cached ratio"
    table = Table("Model", *seconds, "ONNX Runtime MB", "Our MB", "Memory ratio")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            cold, _ = first_result(OURS, name, threads, cache)
            turns = [
                (*first_result(ONNX_RUNTIME, name, threads, cache), *first_result(OURS, name, threads, cache))
                for _ in range(max(1, rounds // 3))
            ]
        peer, peer_memory, cached, memory = map(statistics.median, zip(*turns, strict=True))
        times = [f"{peer:.3f}", f"{cold:.2f}", f"{cold / peer:.1f}", f"{cached:.3f}", f"{cached / peer:.2f}"]
        table.add(name, *times, f"{peer_memory:.0f}", f"{memory:.0f}", f"{memory / peer_memory:.2f}")
    return table
