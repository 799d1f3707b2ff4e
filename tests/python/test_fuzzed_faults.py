"""Faults that the differential fuzzer found, each at its smallest."""

import numpy as np
import pytest

import isomorph
from graphs import build
from isomorph.testing import interpret


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def assert_as_interpreted(source, feeds, tolerance=1e-5, **options):
    actual = isomorph.compile(source, **options).run(feeds)
    for name, expected in interpret(source, feeds).items():
        np.testing.assert_allclose(actual[name], expected, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize(("group", "precision"), [(16, "f32"), (1, "bf16")])
def test_an_infinite_weight_meets_the_padding(is_fed, group, precision):
    weights = np.ones((16, 16 // group, 3, 3), np.float32)
    weights[3, 0, 0, 1] = weights[5, 0, 1, 2] = np.inf
    fed = f", float[16,{16 // group},3,3] w" * is_fed
    body = f"x = Transpose<perm=[0,3,1,2]>(image) y = Conv<group={group}, pads=[1,1,1,1]>(x, w)"
    source = build(f"(float[1,6,50,16] image{fed}) => (float y) {{ {body} }}", **({} if is_fed else {"w": weights}))
    feeds = {"image": np.ones((1, 6, 50, 16), np.float32)} | ({"w": weights} if is_fed else {})
    assert_as_interpreted(source, feeds, target="host/lanes=16", precision=precision)


def test_a_sum_may_decide_an_address():
    body = """q = QLinearConv(x, s, z, w, s, z, s, z) a = DequantizeLinear(q, s, z) b = Sigmoid(a)
        y = QuantizeLinear(b, s, z)"""
    weights = {"s": np.float32(0.05), "z": np.uint8(0), "w": np.arange(8, dtype=np.uint8).reshape(2, 1, 1, 2, 2)}
    source = build(f"(uint8[3,1,2,20,8] x) => (uint8 y) {{ {body} }}", **weights)
    assert_as_interpreted(source, {"x": np.arange(960).astype(np.uint8).reshape(3, 1, 2, 20, 8)})


@pytest.mark.parametrize("heads", ["0", "h"])
def test_attention_may_have_no_heads(heads):
    inputs = f"float[3,{heads},1,16] q, float[3,{heads},16,2] k, float[3,{heads},2,5] v"
    source = build(f"({inputs}) => (float y) {{ s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }}")
    assert_as_interpreted(source, {"q": normal(3, 0, 1, 16), "k": normal(3, 0, 16, 2), "v": normal(3, 0, 2, 5)})


def test_pooling_stays_behind_an_infinite_weight():
    weights = normal(16, 8, 1)
    weights[3, 2] = np.inf
    source = build("(float[2,8,5] x) => (float y) { a = Conv(x, w) y = GlobalAveragePool(a) }", w=weights)
    assert_as_interpreted(source, {"x": normal(2, 8, 5)})


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_an_infinite_weight_meets_the_padding_of_a_wide_layer(lanes):
    weights = normal(32, 32, 3, 3)
    weights[3, 0, 0, 1] = weights[5, 0, 1, 2] = np.inf
    body = "x = Transpose<perm=[0,3,1,2]>(image) y = Conv<pads=[1,1,1,1]>(x, w)"
    source = build(f"(float[1,16,16,32] image) => (float y) {{ {body} }}", w=weights)
    feeds, target = {"image": np.ones((1, 16, 16, 32), np.float32)}, f"host/lanes={lanes}"
    assert_as_interpreted(source, feeds, tolerance=1e-4, target=target)


@pytest.mark.parametrize("heads", ["0", "h"])
def test_the_attention_operator_may_have_no_heads_and_give_its_scores(heads):
    inputs = f"float[3,{heads},1,16] q, float[3,{heads},2,16] k, float[3,{heads},2,5] v"
    source = build(f"({inputs}) => (float y, float s) {{ y, , , s = Attention(q, k, v) }}", opset=23)
    outputs = isomorph.compile(source).run(
        {"q": normal(3, 0, 1, 16), "k": normal(3, 0, 2, 16), "v": normal(3, 0, 2, 5)}
    )
    assert [array.shape for array in outputs.values()] == [(3, 0, 1, 5), (3, 0, 1, 2)]


def test_a_model_that_needs_an_assumption_broken_is_not_refused(tmp_path):
    """Were `first` as long as `rest`, the sum would have no second element."""
    body = "rest = Slice(x, one, end) first = Slice(rest, zero, one) sum = Add(first, rest) y = Gather(sum, one)"
    source = build(f"(float[n] x) => (float y) {{ {body} }}", zero=np.int64([0]), one=np.int64([1]), end=np.int64([99]))
    feeds = {"x": np.float32([0, 1, 2, 4])}
    isomorph.compile(source).save(tmp_path / "model.iso")
    assert isomorph.load(tmp_path / "model.iso").run(feeds)["y"] == [3]
    assert interpret(source, feeds)["y"] == [3]


@pytest.mark.parametrize("rows", [1, 16])
def test_attention_takes_operands_that_repeat_along_a_vector(rows):
    graph = f"""(float[1,1,{rows},5] a, float[1,1,3,5] b, float[1,1,3,4] v) => (float y) {{
      q = Resize(a, , twice)  k = Resize(b, , twice)  y = Attention(q, k, v) }}"""
    graph = graph.replace("Resize", 'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">')
    feeds = {"a": normal(1, 1, rows, 5), "b": normal(1, 1, 3, 5), "v": normal(1, 1, 3, 4)}
    assert_as_interpreted(build(graph, 23, twice=np.float32([1, 1, 1, 2])), feeds, tolerance=1e-4)
