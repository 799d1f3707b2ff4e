"""Tree ensembles from scikit-learn, on one row and on batches, against ONNX Runtime."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn import datasets, ensemble

from bench import accuracy
from bench.engines import ENGINES, ONNX_RUNTIME, OURS
from bench.measure import race
from bench.report import Table

TRAINING_ROWS = 5_000
BATCHES = (1, 100, 10_000)


def trained_forests() -> Iterator[tuple[str, bytes, Any]]:
    """Each ensemble's name, its ONNX model, and rows that it has not seen."""
    samples = TRAINING_ROWS + max(BATCHES)
    rows, classes = datasets.make_classification(samples, 30, n_informative=15, n_classes=3, random_state=0)
    rows = rows.astype(np.float32)
    amounts = np.sin(rows[:, 0]) * rows[:, 1] + rows[:, 2:8].sum(axis=1)
    for name, estimator, answers in [
        ("Random forest, 100 full trees, 3 classes", ensemble.RandomForestClassifier(), classes),
        ("Random forest, 30 trees of depth 8, regression", ensemble.RandomForestRegressor(30, max_depth=8), amounts),
        ("Gradient boosting, 100 trees of depth 3, 2 classes", ensemble.GradientBoostingClassifier(), classes % 2),
        (
            "Gradient boosting, 300 trees of depth 6, regression",
            ensemble.GradientBoostingRegressor(n_estimators=300, max_depth=6),
            amounts,
        ),
    ]:
        estimator.set_params(random_state=0, max_features="sqrt").fit(rows[:TRAINING_ROWS], answers[:TRAINING_ROWS])
        options = {"zipmap": False} if hasattr(estimator, "classes_") else None
        yield name, to_onnx(estimator, rows[:1], options=options).SerializeToString(), rows[TRAINING_ROWS:]


def print_forest_table(thread_counts: list[int], rounds: int) -> bool:
    """The table, and whether every result was right."""
    table = Table("Ensemble", "Rows", "Threads", f"{OURS} µs", f"{ONNX_RUNTIME} µs", "Speed", "Error")
    all_right = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "forest.onnx")
        for name, model, rows in trained_forests():
            path.write_bytes(model)
            for threads in thread_counts:
                runs = [ENGINES[engine](path, {}, threads) for engine in (OURS, ONNX_RUNTIME)]
                for batch in BATCHES:
                    feeds = {"X": rows[:batch]}
                    error = accuracy.error(runs[0](feeds), accuracy.reference(path)(feeds))
                    all_right &= error <= accuracy.ERROR_BOUND
                    ours, theirs = race([partial(run, feeds) for run in runs], rounds)
                    times = f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}"
                    table.add(name, str(batch), str(threads), *times, f"{theirs / ours:.2f}", f"{error:.0e}")
    return all_right
