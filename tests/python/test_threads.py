"""Tasks are cut for any number of threads, which changes no bit."""

import os
import re
import subprocess

import numpy as np
import pytest

import isomorph
from graphs import BUILD, build
from nodes import floats

PADDED = "Conv <pads = [1, 1, 1, 1]>"
STRIDED = "Conv <pads = [1, 1, 1, 1], strides = [2, 2]>"
DEPTHWISE = "Conv <group = 96, pads = [2, 2, 2, 2]>"
# A first convolution puts the channels last.
LAYERS = {
    "winograd": (f"y = {PADDED} (a, w)", (160, 96, 3, 3)),
    "strided winograd": (f"y = {STRIDED} (a, w)", (64, 96, 3, 3)),
    "dilated": ("y = Conv <pads = [6, 6, 6, 6], dilations = [6, 6]> (a, w)", (70, 96, 3, 3)),
    "padded": ("y = Conv <pads = [2, 2, 2, 2], strides = [3, 3]> (a, w)", (70, 96, 5, 5)),
    "gated": ("pooled = GlobalAveragePool(a)  gated = Mul(a, pooled)  y = Conv(gated, w)", (200, 96, 1, 1)),
    "depthwise": (f"y = {DEPTHWISE} (a, w)", (96, 1, 5, 5)),
    "separable": (f"b = {DEPTHWISE} (a, w)  c = Relu(b)  y = Conv(c, wide)", (96, 1, 5, 5)),
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_for_any_count(model, feeds):
    model.save("model.iso")
    expected = isomorph.load("model.iso", threads=1).run(feeds)["y"].tobytes()
    for threads in (2, 5, 16, 61):
        assert isomorph.load("model.iso", threads=threads).run(feeds)["y"].tobytes() == expected
    # With few cores the caller takes most shares in order, and finds in its scratch what the share before left there.
    # The guard wipes that. Only the bits show it, as Winograd computes directly whatever came out as NaN.
    np.savez("feeds.npz", **feeds)
    for side in ("start", "end"):
        command = [BUILD / "isomorph", "run", "model.iso", "-i", "feeds.npz", "-o", f"{side}.npz"]
        subprocess.run(command, env={**os.environ, "ISOMORPH_GUARD": side}, check=True, capture_output=True)
        assert np.load(f"{side}.npz")["y"].tobytes() == expected


def compile_winograd(shape, weights, conv=PADDED):
    graph = f"(float[{shape}] x) => (y) {{ a = Conv(x, first)  b = Relu(a)  c = {conv} (b, w)  y = Relu(c) }}"
    return isomorph.compile(build(graph, first=floats(weights.shape[1], 8, 1, 1), w=weights))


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
def test_a_block_quantised_product_gives_the_same_bits(accuracy_level):
    codes = np.random.default_rng(0).integers(0, 256, (100, 16, 16), np.uint8)
    node = f"com.microsoft.MatMulNBits <K = 512, N = 100, bits = 4, block_size = 32, accuracy_level = {accuracy_level}>"
    source = build(f"(float[n, 512] x) => (y) {{ y = {node} (x, codes, scales) }}", codes=codes, scales=floats(100, 16))
    source.opset_import.add(domain="com.microsoft", version=1)
    model = isomorph.compile(source)
    for rows in (5, 47, 400):
        assert_same_for_any_count(model, {"x": floats(rows, 512)})


def test_a_small_image_with_few_panels_has_tasks_for_many_threads():
    text = compile_winograd("1, 8, 14, 14", floats(64, 128, 3, 3)).as_text()
    assert min(map(int, re.findall(r"(?:direct|staged|winograd) .*tasks (\d+)", text))) >= 16
    assert re.search(r"winograd .*, or from \d+ threads on in stages", text)


@pytest.mark.parametrize("odd_one", [0, 1e-41])
def test_weights_that_fit_16_bits_once_they_are_flushed_give_the_same_bits(odd_one):
    weights = floats(64, 128, 3, 3).astype(np.float16).astype(np.float32)
    weights[0, 0, 0, 0] = odd_one
    model = compile_winograd("1, 8, 40, 40", weights, STRIDED)  # Its neighbouring points share their weights.
    assert "winograd" in model.as_text()
    assert_same_for_any_count(model, {"x": floats(1, 8, 40, 40)})


def test_stages_do_not_hold_all_the_transforms_of_a_large_image():
    text = compile_winograd("1, 8, 256, 256", floats(512, 512, 3, 3)).as_text()
    assert "winograd" in text
    assert "stages" not in text
