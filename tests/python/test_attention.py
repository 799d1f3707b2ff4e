"""Attention is fused in each form in which it arrives, and the fused kernel computes what the operators do."""

import re
from pathlib import Path

import numpy as np
import pytest

import isomorph
import isomorph.testing
from graphs import assert_refused, build, run_python
from nodes import assert_close, floats, i64


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_the_kernel_agrees_with_the_formula_and_stays_in_bounds(lanes, monkeypatch):
    for half, side in enumerate(["start", "end"]):
        monkeypatch.setenv("ISOMORPH_GUARD", side)
        run_python(Path(__file__).with_name("attention_cases.py"), lanes, 100 * lanes + 12 * half, 12)


def test_no_memory_grows_with_the_square_of_the_length():
    """The mask is expanded to every query, as exporters do. Stored, it or the scores would take 1.6 GB."""
    script = """
import resource, numpy as np, isomorph, onnx
model = isomorph.compile(onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 21]>
test (float[1, n, 4] x, int64[1, n] mask) => (float[1, n, 4] y) {
  length = Shape <start = 1> (mask)  square = Concat <axis = 0> (length, length)  spread = Expand(mask, square)
  kept = Cast <to = 9> (spread)  zero = Constant <value_float = 0.0> ()  never = Constant <value_float = -1e30> ()
  bias = Where(kept, zero, never)  keys = Transpose <perm = [0, 2, 1]> (x)  products = MatMul(x, keys)
  scores = Add(products, bias)  weights = Softmax(scores)  y = MatMul(weights, x) }'''))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
y = model.run({"x": np.ones((1, 20000, 4), np.float32), "mask": np.ones((1, 20000), np.int64)})["y"]
print(np.allclose(y, 1), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    is_right, megabytes = run_python("-c", script).split()
    assert is_right == "True"
    assert int(megabytes) < 100


def test_weights_that_are_an_output_are_not_computed_twice():
    source = build("""(float[4, 8] q, float[8, 5] k, float[5, 8] v) => (float y, float weights) {
        scores = MatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, v) }""")
    assert "attention" not in isomorph.compile(source).as_text()


@pytest.mark.parametrize("lanes", [8, 16])
@pytest.mark.parametrize("width", ["w", 1031])
def test_heads_of_any_width_use_the_kernel(width, lanes):
    text = f"""(float[1, 2, m, {width}] x, float[1, 2, n, {width}] k, float[1, 2, n, u] v) => (float y) {{
        q = Sigmoid(x)  y = Attention <scale = 1.0> (q, k, v) }}"""
    source = build(text, 23)
    model = isomorph.compile(source, target=f"host/lanes={lanes}")
    assert "attention 6x" in model.as_text()
    for rows, keys, columns, value_columns in [
        (1, 37, 64, 64),
        (3, 17, 5, 131),
        (67, 99, 21, 23),
        (17, 3, 0, 7),
        (17, 3, 7, 0),
        (17, 0, 7, 3),
        (17, 2, 25_003, 1),
    ]:
        columns = columns if width == "w" else width
        x, k, v = (
            floats(1, 2, rows, columns),
            floats(1, 2, keys, columns, seed=1) / 64,
            floats(1, 2, keys, value_columns),
        )
        weights = np.exp(1 / (1 + np.exp(-x.astype(float))) @ k.swapaxes(2, 3))
        expected = weights / weights.sum(-1, keepdims=True) @ v
        np.testing.assert_allclose(model.run({"x": x, "k": k, "v": v})["y"], expected, atol=2e-5)


def test_no_keys_give_zeros():
    source = build("""(float[4, 8] q, float[8, n] k, float[n, 8] v) => (float y) {
        scores = MatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, v) }""")
    feeds = {"q": floats(4, 8), "k": floats(8, 0), "v": floats(0, 8)}
    np.testing.assert_array_equal(isomorph.compile(source).run(feeds)["y"], np.zeros((4, 8)))


@pytest.mark.parametrize("lanes", [8, 16])
def test_relative_scores_need_no_gather(lanes):
    """With DeBERTa's buckets, which grow with the logarithm of the distance."""
    source = build(
        """(float[b, n, 8] q, float[2, m] past) => (float y) {
        leading = Shape <end = 2> (q)  n = Shape <start = 1, end = 2> (q)  m = Shape <start = 1> (past)
        total = Add(n, m)  size = Concat <axis = 0> (leading, total)
        rows = Gather(size, one)  keys = Gather(size, two)
        row = Range(zero, rows, one)  key = Range(zero, keys, one)  column = Unsqueeze(row, axis)
        lag = Sub(column, key)  far = Abs(lag)  more = Add(far, one)  real = Cast <to = 1> (more)  steps = Log(real)
        whole = Cast <to = 7> (steps)  side = Sign(lag)  near = Mul(whole, side)
        bucket = Add(near, middle)  buckets = Expand(bucket, size)
        products = MatMul(q, embeddings)  y = GatherElements <axis = 2> (products, buckets) }""",
        **{name: np.int64(i) for i, name in enumerate(["zero", "one", "two"])},
        axis=i64(1),
        middle=np.int64(124),
        embeddings=floats(8, 128),
    )
    model, firings = isomorph.testing.compile_logged(source, target=f"host/lanes={lanes}")
    assert "multiply-by-distance" in dict(firings())
    for rows, past in [(37, 13), (54, 0), (1, 0), (1, 900), (0, 900), (0, 0)]:
        feeds = {"q": floats(2, rows, 8), "past": floats(2, past)}
        assert_close(model.run(feeds).values(), isomorph.testing.interpret(source, feeds).values())
    assert_refused(lambda: model.run({"q": floats(2, 55, 8), "past": floats(2, 0)}), "index 128")
    assert model.run({"q": floats(0, 55, 8), "past": floats(2, 0)})["y"].shape == (0, 55, 55)


def layers(count):
    """Self-attention layers that differ only in their weights."""
    lines, weights = [], {"heads": i64(0, 2, 8), "flat": i64(0, 16)}
    for i in range(count):
        for part, order in [("q", [1, 0, 2]), ("k", [1, 2, 0]), ("v", [1, 0, 2])]:
            name = f"{part}{i}"
            weights |= {f"{name}w": floats(16, 16, seed=len(weights)) / 4, f"{name}b": floats(16, seed=len(weights))}
            bias = f"Identity({name}p)" if part == "k" else f"Add({name}b, {name}p)"
            lines.append(f"""{name}p = MatMul(x{i}, {name}w)  {name}s = {bias}
                {name}h = Reshape({name}s, heads)  {name} = Transpose <perm = {order}> ({name}h)""")
        lines.append(f"""s{i} = MatMul(q{i}, k{i})  p{i} = Softmax(s{i})  a{i} = MatMul(p{i}, v{i})
            t{i} = Transpose <perm = [1, 0, 2]> (a{i})  f{i} = Reshape(t{i}, flat)  x{i + 1} = Tanh(f{i})""")
    return build(f"(float[n, 16] x0) => (float x{count}) {{ {' '.join(lines)} }}", **weights)


def test_projections_of_one_input_are_one_product():
    source, feeds = layers(1), {"x0": floats(11, 16)}
    model = isomorph.compile(source)
    assert_close(model.run(feeds).values(), isomorph.testing.interpret(source, feeds).values())
    assert len(re.findall(r"direct|staged", model.as_text())) == 1


def test_thirty_layers_need_no_more_kernels_than_two():
    few, many = (re.search(r"kernels: (\d+)", isomorph.compile(layers(count)).as_text())[1] for count in (2, 30))
    assert few == many
