"""What a call costs when there is next to nothing to compute."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx

from bench import models
from bench.engines import Feeds, Run, open_isomorph, open_onnxruntime
from bench.measure import race
from bench.report import Table

CALLS = 20
ONE_NODE = '<ir_version: 10, opset_import: ["": 21]> one (float[n] x) => (float[n] y) { y = Relu(x) }'


def repeat(run: Run, feeds: Feeds) -> None:
    for _ in range(CALLS):
        run(feeds)


def print_calls_table(rounds: int) -> None:
    table = Table("Model", "isomorph µs", "With 2 threads", "ONNX Runtime µs", "With 2 threads")
    with tempfile.TemporaryDirectory() as folder:
        one_node = Path(folder, "one.onnx")
        onnx.save(onnx.parser.parse_model(ONE_NODE), one_node)
        for name, path, feeds in [
            ("one Relu", one_node, {"x": np.ones(8, np.float32)}),
            ("silero-vad", models.model_path("silero-vad"), models.cases("silero-vad")["default"]),
        ]:
            runs = [
                opener(path, feeds, threads) for opener, threads in product([open_isomorph, open_onnxruntime], [1, 2])
            ]
            seconds = race([partial(repeat, run, feeds) for run in runs], rounds)
            table.add(name, *(f"{each / CALLS * 1e6:.1f}" for each in seconds))
