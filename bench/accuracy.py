"""How far results are from the reference, which is ONNX Runtime with its optimisations off."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bench.engines import Array, Run, onnxruntime_session

ERROR_BOUND = 1e-3
DRIFT_BOUND = 1.3
"""Times a peer's own drift on the same file."""
MOST_DRIFT = 0.6
"""However far the peer drifts. Silence, or a result of zeros, has a drift of 1."""


def reference(model: Path) -> Run:
    session = onnxruntime_session(model, threads=1, optimise=False)
    return lambda feeds: session.run(None, feeds)


def error(results: Iterable[Array], expected: Iterable[Array]) -> float:
    """The largest |a - b| / (|b| + clamp(max|b|, 0.001, 1)) in any output; infinite for a wrong shape or a NaN.

    For labels and indices it is the share that differ.
    """
    return max(_output_error(a, b) for a, b in zip(results, expected, strict=True))


def _output_error(result: Array, expected: Array) -> float:
    if result.shape != expected.shape or result.dtype != expected.dtype:
        return math.inf
    if expected.dtype.kind != "f":
        return float(np.count_nonzero(result != expected) / max(expected.size, 1))
    a, b = result.astype(np.float64), expected.astype(np.float64)
    floor = np.clip(np.abs(b).max(initial=0), 0.001, 1)
    largest = float((np.abs(a - b) / (np.abs(b) + floor)).max(initial=0))
    return math.inf if math.isnan(largest) else largest


def drift(results: Iterable[Array], expected: Iterable[Array]) -> float:
    """‖a - b‖ / ‖b‖ on the first output of a quantised model, where rounding flips defeat `error`."""
    a, b = next(iter(results)), next(iter(expected))
    distance = float(np.linalg.norm(a - b) / np.linalg.norm(b)) if a.shape == b.shape else math.inf
    return math.inf if math.isnan(distance) else distance


def is_like_peer(ours: float, peer: float, factor: float = DRIFT_BOUND) -> bool:
    """Whether our drift is within `factor` times the peer's."""
    return ours <= min(factor * peer, MOST_DRIFT)


def is_right(name: str, results: Iterable[Array], expected: Iterable[Array], peer: Iterable[Array]) -> bool:
    """For a float model of the set. `peer` is what ONNX Runtime gives with its optimisations on.

    On two models it disagrees with itself element by element, so they are held to what their users would notice.
    """
    if name == "kokoro":
        return _sounds_alike(*results, *expected, *peer)
    if name == "yolo11n-nms":
        return _finds_the_same_boxes(*results, *expected)
    return error(results, expected) <= ERROR_BOUND


def _spectrogram(samples: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(samples.ravel(), 1024)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(1024)))


def _sounds_alike(sound: Array, expected: Array, peer: Array) -> bool:
    """The last bit of a pitch moves the phase of all that follows, which nobody hears."""
    if sound.shape != expected.shape:
        return False
    ours, theirs = (drift([_spectrogram(x)], [_spectrogram(expected)]) for x in (sound, peer))
    return is_like_peer(ours, theirs, factor=2)


def _finds_the_same_boxes(boxes: Array, expected: Array) -> bool:
    """Of two boxes (corners, score, class) whose scores nearly tie, either may suppress the other."""
    if boxes.shape != expected.shape:
        return False
    twins = np.asarray(np.isclose(boxes[0, :, None], expected[0, None], rtol=1e-3, atol=1e-3).all(-1))
    gained, lost = np.sort(boxes[0, ~twins.any(1), 4]), np.sort(expected[0, ~twins.any(0), 4])
    are_few = len(lost) <= (expected[0, :, 4] > 0).sum() / 4
    return bool(are_few) and len(gained) == len(lost) and np.allclose(gained, lost, rtol=0, atol=1e-5)
