"""How far results are from the reference, which is ONNX Runtime with its optimisations off."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bench.engines import Array, Run, onnxruntime_session

ERROR_BOUND = 1e-3
DRIFT_BOUND = 1.3
"""Times ONNX Runtime's own drift on the same file."""


def reference(model: Path) -> Run:
    session = onnxruntime_session(model, threads=1, optimise=False)
    return lambda feeds: session.run(None, feeds)


def error(results: Iterable[Array], expected: Iterable[Array]) -> float:
    """The largest |a - b| / (|b| + clamp(max|b|, 0.001, 1)) in any output; infinite for a wrong shape or a NaN."""
    return max(_output_error(a, b) for a, b in zip(results, expected, strict=True))


def _output_error(result: Array, expected: Array) -> float:
    if result.shape != expected.shape or result.dtype != expected.dtype:
        return math.inf
    a, b = result.astype(np.float64), expected.astype(np.float64)
    floor = np.clip(np.abs(b).max(initial=0), 0.001, 1)
    largest = float((np.abs(a - b) / (np.abs(b) + floor)).max(initial=0))
    return math.inf if math.isnan(largest) else largest


def drift(results: Iterable[Array], expected: Iterable[Array]) -> float:
    """‖a - b‖ / ‖b‖ on the first output of a quantised model, where rounding flips defeat `error`."""
    a, b = next(iter(results)), next(iter(expected))
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))
