"""Spectra, and the nodes in which PyTorch exports atan2."""

import numpy as np
import onnx
import pytest

import isomorph
from graphs import build
from nodes import floats, onnxruntime_outputs
from oracle import assert_agrees, assert_gives

ATAN2 = """slope = Div(y, x)  angle = Atan(slope)  above = Greater(y, zero)  plus = Add(angle, pi)
    minus = Sub(angle, pi)  turned = Where(above, plus, minus)  left = Less(x, zero)
    phase = Where(left, turned, angle)"""
EDGES = [0.0, -0.0, 1, -1, 0.5, -3, 1e-42, -1e-42, 3e38, -3e38, np.inf, -np.inf, np.nan]


def phase_model(nodes=ATAN2, kind="float", dtype=np.float32, **constants):
    constants = {"zero": dtype(0), "pi": dtype(np.float32(np.pi))} | constants
    return build(f"({kind}[?] y, {kind}[?] x) => (phase) {{ {nodes} }}", **constants)


def pairs(values, dtype=np.float32):
    with np.errstate(over="ignore"):
        return dict(zip("yx", np.reshape(np.meshgrid(values, values), (2, -1)).astype(dtype), strict=True))


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64), ("float16", np.float16)])
def test_the_exported_nodes_are_atan2(kind, dtype):
    feeds = pairs(EDGES, dtype)
    one_x = feeds | {"x": dtype([-2])}
    cases = [(case, [np.arctan2(case["y"], case["x"])]) for case in (feeds, one_x)]
    assert_gives(phase_model(kind=kind, dtype=dtype), cases, tolerance=2e-3 if dtype == np.float16 else 1e-6)


def test_elsewhere_they_give_the_bits_of_the_formula():
    feeds = pairs([*floats(30), 1, -1])
    literal = phase_model(ATAN2.replace("Greater(y, zero)", "Less(zero, y)"))
    ours, formula = (isomorph.compile(model).run(feeds)["phase"] for model in (phase_model(), literal))
    np.testing.assert_array_equal(ours, formula)


def test_dynamos_form_in_a_function_with_constants_that_are_cast():
    source = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18, "torch": 1]>
        g (float[n] b, float[n] a) => (c) {{ c = torch.atan2(b, a) }}
        <domain: "torch", opset_import: ["": 18]> atan2 (y, x) => (result) {{
            none = Constant <value_int = 0> ()  zero = CastLike(none, y)  pi = Constant <value_float = 3.14159265> ()
            {ATAN2.replace("phase = Where(left", "same = Cast <to = 9> (left)  phase = Where(same")}
            bad = IsNaN(phase)  result = Where(bad, zero, phase) }}""")
    y, x = pairs(EDGES).values()
    assert_gives(source, [({"b": y, "a": x}, [np.nan_to_num(np.arctan2(y, x))])])


def test_constant_operands_and_constants_of_higher_rank():
    y, x = pairs(EDGES).values()
    source = build(f"() => (phase) {{ {ATAN2} }}", y=y, x=x, zero=np.float32([[0]]), pi=np.float32(np.pi))
    assert_gives(source, [({}, [np.arctan2(y, x)[None]])])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Greater(y, zero)", "GreaterOrEqual(y, zero)"),
        ("Greater(y, zero)", "Greater(x, zero)"),
        ("Greater(y, zero)", "Greater(y, three)"),
        ("Less(x, zero)", "Less(y, zero)"),
        ("Less(x, zero)", "Less(x, three)"),
        ("Div(y, x)", "Div(x, y)"),
        ("Add(angle, pi)", "Add(angle, three)"),
        ("Add(angle, pi)", "Add(slope, pi)"),
        ("Sub(angle, pi)", "Sub(pi, angle)"),
        ("Sub(angle, pi)", "Sub(angle, three)"),
        ("Where(above, plus, minus)", "Where(above, minus, plus)"),
        ("Atan(slope)", "Tanh(slope)"),
        ("angle = Atan(slope)", "h = Cast <to = 6> (y)  w = Cast <to = 1> (h)  s = Div(w, x)  angle = Atan(s)"),
        ("phase = Where(left, turned, angle)", "whole = Where(left, turned, angle)  phase = Identity(turned)"),
    ],
)
def test_a_look_alike_keeps_its_meaning(old, new):
    assert_agrees(phase_model(ATAN2.replace(old, new), three=np.float32(3.14)), pairs([0.0, 1, -1, 0.5, -3, 5]))


@pytest.mark.parametrize("length", [16, 20, 37])
def test_real_terms_are_real_and_have_the_phase_of_a_real_number(length):
    source = build(
        f"""(float[1, n] sound) => (phase, terms) <int64 size = {{{length}}}, int64 re = {{0}}, int64 im = {{1}}> {{
            terms = STFT(sound, size, "", size)  x = Gather <axis = 3> (terms, re)  y = Gather <axis = 3> (terms, im)
            {ATAN2} }}""",
        zero=np.float32(0),
        pi=np.float32(np.pi),
    )
    frames = np.concatenate([floats(9, length), np.zeros((1, length), np.float32), np.full((1, length), -0.0, "f")])
    feeds = {"sound": frames.reshape(1, -1)}
    (phase,), (terms,) = isomorph.compile(source).run(feeds).values()
    assert terms[:, 0, 1].tobytes() == bytes(4 * len(frames))
    assert terms[9:].tobytes() + phase[9:].tobytes() == bytes(terms[9:].nbytes + phase[9:].nbytes)
    np.testing.assert_array_equal(phase[:, 0], np.float32(np.pi) * (frames.sum(1) < 0))
    np.testing.assert_allclose(np.cos(phase[:9] - onnxruntime_outputs(source, feeds)[0][0, :9]), 1, atol=1e-5)
