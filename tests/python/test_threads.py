"""Tasks are cut for any number of threads, which changes no bit."""

import re

import numpy as np
import pytest

import isomorph
from graphs import build
from nodes import floats

PADDED = "Conv <pads = [1, 1, 1, 1]>"
DEPTHWISE = "Conv <group = 96, pads = [2, 2, 2, 2]>"
# A first convolution puts the channels last.
LAYERS = {
    "winograd": (f"y = {PADDED} (a, w)", (160, 96, 3, 3)),
    "strided winograd": ("y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (a, w)", (64, 96, 3, 3)),
    "dilated": ("y = Conv <pads = [6, 6, 6, 6], dilations = [6, 6]> (a, w)", (70, 96, 3, 3)),
    "padded": ("y = Conv <pads = [2, 2, 2, 2], strides = [3, 3]> (a, w)", (70, 96, 5, 5)),
    "gated": ("pooled = GlobalAveragePool(a)  gated = Mul(a, pooled)  y = Conv(gated, w)", (200, 96, 1, 1)),
    "depthwise": (f"y = {DEPTHWISE} (a, w)", (96, 1, 5, 5)),
    "separable": (f"b = {DEPTHWISE} (a, w)  c = Relu(b)  y = Conv(c, wide)", (96, 1, 5, 5)),
}


def assert_same_for_any_count(model, feeds):
    content = model.to_bytes()
    expected = isomorph.load(content, threads=1).run(feeds)["y"]
    for threads in (2, 5, 16, 61):
        assert isomorph.load(content, threads=threads).run(feeds)["y"].tobytes() == expected.tobytes()


@pytest.mark.parametrize("target", ["host", "host/lanes=8"])
@pytest.mark.parametrize("shape", ["2, 8, 17, 23", "n, 8, h, w"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_gives_the_same_bits_on_any_number_of_threads(layer, shape, target):
    nodes, weights = LAYERS[layer]
    graph = f"(float[{shape}] x) => (y) {{ s = Conv(x, first)  a = Relu(s)  {nodes} }}"
    source = build(graph, first=floats(96, 8, 1, 1), w=floats(*weights, seed=1), wide=floats(130, 96, 1, 1, seed=2))
    model = isomorph.compile(source, target=target)
    for sizes in [(2, 8, 17, 23), (1, 8, 5, 70), (1, 8, 45, 41)][: 3 if "n" in shape else 1]:
        x = floats(*sizes, seed=3)
        x[0, :, 4, 7] = 1e9  # Winograd's guard sends a few patches another way.
        assert_same_for_any_count(model, {"x": x})


@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_so_does_a_block_quantised_product(accuracy_level):
    codes = np.random.default_rng(0).integers(0, 256, (100, 16, 16), np.uint8)
    node = f"com.microsoft.MatMulNBits <K = 512, N = 100, bits = 4, block_size = 32, accuracy_level = {accuracy_level}>"
    source = build(f"(float[n, 512] x) => (y) {{ y = {node} (x, codes, scales) }}", codes=codes, scales=floats(100, 16))
    source.opset_import.add(domain="com.microsoft", version=1)
    model = isomorph.compile(source)
    for rows in (5, 47, 400):
        assert_same_for_any_count(model, {"x": floats(rows, 512)})


def test_a_small_image_with_few_panels_has_tasks_for_many_threads():
    graph = f"(float[1, 8, 14, 14] x) => (y) {{ a = Conv(x, first)  b = Relu(a)  c = {PADDED} (b, w)  y = Relu(c) }}"
    text = isomorph.compile(build(graph, first=floats(128, 8, 1, 1), w=floats(64, 128, 3, 3))).as_text()
    assert min(map(int, re.findall(r"(?:direct|staged|winograd) .*tasks (\d+)", text))) >= 16
    assert re.search(r"winograd .*, or from \d+ threads on in stages", text)
