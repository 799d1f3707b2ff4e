"""What `exact=True` costs, beside the default and ONNX Runtime at its best."""

from functools import partial

from bench import models
from bench.engines import ONNX_RUNTIME, open_isomorph, open_onnxruntime
from bench.measure import race
from bench.report import Table


def exact_table(names: list[str], thread_counts: list[int], rounds: int) -> Table:
    table = Table("Model", "Threads", "Default ms", "Exact ms", f"{ONNX_RUNTIME} ms", "Speed")
    for threads in thread_counts:
        for name in names:
            feeds = next(iter(models.cases(name).values()))
            openers = (open_isomorph, partial(open_isomorph, exact=True), open_onnxruntime)
            runs = [open_engine(models.model_path(name), feeds, threads) for open_engine in openers]
            seconds = race([partial(run, feeds) for run in runs], rounds)
            table.add(name, str(threads), *(f"{each * 1e3:.2f}" for each in seconds), f"{seconds[2] / seconds[1]:.2f}")
    return table
