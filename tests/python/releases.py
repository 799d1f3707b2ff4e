"""Two releases of one model, for the tests of what happens to files."""

import numpy as np
import onnx

from graphs import build

USUAL = {"x": np.ones((4, 64), np.float32), "b": np.zeros((4, 64), np.float32)}
BROADCAST = USUAL | {"b": np.zeros((1, 64), np.float32)}  # It needs the general variant.


def weights(release):
    """Whole numbers, so that every way of summing them gives the same."""
    return np.random.default_rng(release).integers(-999, 999, (64, 64)).astype(np.float32)


def model(release, shape="?, 64"):
    graph = f"(float[{shape}] x, float[?, 64] b) => (float[?, 64] y) {{ a = MatMul(x, w)  y = Add(a, b) }}"
    return build(graph, w=weights(release))


def save(release, folder, external=True, shape="?, 64"):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model(release, shape), folder / "m.onnx", save_as_external_data=external, location="m.data")
    return folder / "m.onnx"


def release_of(compiled, feeds=USUAL):
    """Which one gives that answer; None if neither does."""
    y = compiled.run(feeds)["y"]
    return next((release for release in (1, 2) if np.array_equal(y, USUAL["x"] @ weights(release))), None)
