"""Recurrent layers, signals, attention and sampling, beyond what ONNX's node tests ask."""

import numpy as np
import pytest

import isomorph
from graphs import build
from nodes import floats
from oracle import assert_agrees, assert_gives


def recurrent(op, attributes, directions, opset=21):
    """The model of one layer with all its inputs, and feeds for any number of steps."""
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    shapes = {"w": (gates * 5, 2), "r": (gates * 5, 5), "b": (gates * 10,), "lengths": None, "h": (3, 5)}
    if op == "LSTM":
        shapes |= {"c": (3, 5), "p": (15,)}
    fixed = {name: floats(directions, *shape, seed=ord(name)) for name, shape in shapes.items() if shape}
    inputs = ", ".join(f"float{list(array.shape)} {name}" for name, array in fixed.items())
    outputs = ["y", "last_h", "last_c"][: 3 if op == "LSTM" else 2]
    text = f"""(float[t, n, 2] x, int32[n] lengths, {inputs}) => ({", ".join(f"float[] {name}" for name in outputs)}) {{
      {", ".join(outputs)} = {op} <hidden_size = 5, {attributes}> (x, {", ".join(shapes)})
    }}"""
    cases = [{"x": floats(max(ends), 3, 2), "lengths": np.int32(ends), **fixed} for ends in ([4, 1, 3], [1, 1, 0])]
    return build(text, opset), cases


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'direction = "reverse", clip = 0.5'),
        ("RNN", 'direction = "bidirectional", activations = ["LeakyRelu", "Softsign"], activation_alpha = [0.3]'),
        ("GRU", 'direction = "bidirectional"'),
        ("GRU", "linear_before_reset = 1, clip = 1.5"),
        ("LSTM", 'direction = "bidirectional", clip = 2.0'),
        ("LSTM", "input_forget = 1"),
        (
            "LSTM",
            'activations = ["HardSigmoid", "Elu", "ScaledTanh"], '
            "activation_alpha = [0.1, 0.7, 2.0], activation_beta = [0.4, 0.5]",
        ),
    ],
)
def test_recurrent_layers(op, attributes):
    model, cases = recurrent(op, attributes, 2 if "bidirectional" in attributes else 1)
    assert_agrees(model, *cases, tolerance=1e-4)


def test_layout_came_with_opset_14():
    with pytest.raises(isomorph.Error, match="layout"):
        isomorph.compile(recurrent("RNN", "layout = 1", 1, opset=7)[0])


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_dft_of_any_length_along_its_default_axis(opset, axis):
    model = build(
        """(float[2, m, n, 2] x) => (float[] y, float[] back) { y = DFT (x)  back = DFT <inverse = 1> (y) }""", opset
    )
    signals = [floats(2, m, n, 2) for m, n in [(1, 2), (16, 12), (45, 37), (74, 31)]]
    expected = [[parts(np.fft.fft(x[..., 0] + 1j * x[..., 1], axis=axis)), x] for x in signals]
    assert_gives(model, [({"x": x}, outputs) for x, outputs in zip(signals, expected, strict=True)], 1e-4)


def test_onesided_dft_cuts_pads_and_inverts():
    model = build("""(float[1, 10, 1] x, int64 length) => (float[] y, float[] back) {
      y = DFT <onesided = 1> (x, length)
      back = DFT <onesided = 1, inverse = 1> (y, length)
    }""")
    x = floats(1, 10, 1)
    spectra = {length: np.fft.rfft(x[..., 0], length) for length in (1, 7, 10, 16)}
    cases = [
        ({"x": x, "length": np.array(n)}, [parts(z), parts(np.fft.irfft(z, n))[..., :1]]) for n, z in spectra.items()
    ]
    assert_gives(model, cases)


def test_stft_takes_a_signal_without_an_axis_of_parts():
    model = build("""(float[b, n] x) => (float[] y) <int64 step = {5}, int64 size = {20}> {
      window = HannWindow (size)
      y = STFT (x, step, window, size)
    }""")
    assert_agrees(model, {"x": floats(1, 20)}, {"x": floats(2, 63)}, tolerance=1e-4)


@pytest.mark.parametrize(("opset", "alpha"), [(17, 25 / 46), (29, 0.54)])
def test_hamming_coefficients_changed_in_opset_29(opset, alpha):
    model = build("(int64 size) => (float[] y) { y = HammingWindow (size) }", opset)
    expected = alpha - (1 - alpha) * np.cos(np.arange(6) * np.pi / 3)
    assert_gives(model, [({"size": np.array(6)}, [np.float32(expected)])])


def test_attention_serves_every_length_of_past():
    text = """(float[b, t, 16] q, float[b, t, 8] k, float[b, 2, p, 4] past)
        => (float[] y, float[] keys, float[] values) {
      y, keys, values = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q, k, k, "", past, past)
    }"""
    cases = [{"q": floats(2, t, 16), "k": floats(2, t, 8), "past": floats(2, 2, p, 4)} for t, p in [(3, 2), (1, 5)]]
    assert_agrees(build(text, opset=23), *cases)


def test_an_update_beyond_the_cache_is_an_error():
    text = "(float[1, 4, 2] past, float[1, 2, 2] new, int64[1] at) => (float[] y) { y = TensorScatter (past, new, at) }"
    compiled = isomorph.compile(build(text, opset=24))
    with pytest.raises(isomorph.Error, match="TensorScatter"):
        compiled.run({"past": floats(1, 4, 2), "new": floats(1, 2, 2), "at": np.array([3])})


@pytest.mark.parametrize(("opset", "mode"), [(16, "bilinear"), (16, "bicubic"), (20, "nearest"), (20, "cubic")])
@pytest.mark.parametrize(("padding", "corners"), [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)])
def test_grid_sample_far_outside_the_image(opset, mode, padding, corners):
    text = f"""(float[n, 3, h, w] x, float[n, 4, 5, 2] grid) => (float[] y) {{
      y = GridSample <mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}> (x, grid)
    }}"""
    assert_agrees(build(text, opset), {"x": floats(2, 3, 6, 7), "grid": floats(2, 4, 5, 2) * 2}, tolerance=1e-4)


BOXES = np.float32([[1, 0, 0, 15, 11], [0, 3.3, 2.5, 4, 9], [1, -6, 8, 7, 30], [0, 40, 40, 50, 50]])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("attributes", ['mode = "avg"', 'mode = "max"', "sampling_ratio = 2"])
def test_roi_align_shifts_by_half_a_pixel_since_opset_16(opset, attributes):
    text = f"""(float[2, 3, 6, 8] x, float[r, 4] boxes, int64[r] images) => (float[] y) {{
      y = RoiAlign <output_height = 2, output_width = 3, spatial_scale = 0.5, {attributes}> (x, boxes, images)
    }}"""
    cases = [{"x": floats(2, 3, 6, 8), "boxes": BOXES[:r, 1:].copy(), "images": np.int64(BOXES[:r, 0])} for r in (4, 0)]
    assert_agrees(build(text, opset), *cases)


def test_max_roi_pool():
    model = build("""(float[2, 3, 6, 8] x, float[r, 5] boxes) => (float[] y) {
      y = MaxRoiPool <pooled_shape = [2, 3], spatial_scale = 0.5> (x, boxes)
    }""")
    assert_agrees(model, {"x": floats(2, 3, 6, 8), "boxes": BOXES})


def test_deform_conv_with_whole_offsets_is_a_shifted_conv():
    attributes = "group = 2, strides = [2, 1], dilations = [1, 2]"
    model = build(f"""(float[2, 4, h, w] x, float[6, 2, 3, 2] k, float[2, 24, a, b] offsets) => (float[] y) {{
      y = DeformConv <offset_group = 2, pads = [1, 1, 1, 1], {attributes}> (x, k, offsets)
    }}""")
    plain = build(f"""(float[2, 4, h, w] x, float[6, 2, 3, 2] k) => (float[] y) {{
      y = Conv <pads = [0, 0, 2, 2], {attributes}> (x, k)
    }}""")
    feeds = {"x": floats(2, 4, 7, 5), "k": floats(6, 2, 3, 2)}
    expected = isomorph.compile(plain).run(feeds)["y"]
    assert_gives(model, [({**feeds, "offsets": np.ones((2, 24, 4, 5), np.float32)}, [expected])])
