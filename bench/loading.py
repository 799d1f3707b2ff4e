"""The time to open a `.iso` file, over ONNX Runtime's time to open the model."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import models
from bench.engines import onnxruntime_session
from bench.report import Table


def milliseconds_to_open(open_model: Callable[[], object]) -> float:
    start = time.perf_counter()
    held = open_model()  # Closing it is not timed.
    elapsed = time.perf_counter() - start
    del held
    return elapsed * 1e3


def print_load_table(names: list[str], threads: int, rounds: int) -> None:
    import isomorph

    table = Table("Model", "ONNX MB", ".iso MB", "ONNX Runtime ms", "Our ms", "Ratio")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            source, saved = models.model_path(name), Path(folder) / "model.iso"
            isomorph.compile(source).save(saved)
            openers = [partial(onnxruntime_session, source, threads), partial(isomorph.load, saved, threads=threads)]
            turns = [list(map(milliseconds_to_open, openers)) for _ in range(rounds)]
            peer, ours = map(statistics.median, zip(*turns, strict=True))
            sizes = [f"{path.stat().st_size / 1e6:.1f}" for path in (source, saved)]
        table.add(name, *sizes, f"{peer:.1f}", f"{ours:.1f}", f"{ours / peer:.2f}")
