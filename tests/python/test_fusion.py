"""What the optimiser removes: each graph must keep its values and need just so many kernels."""

import re

import numpy as np
import pytest

import isomorph
from graphs import build
from isomorph.testing import interpret

SHAPES = {
    "k": (16, 16, 3, 3),
    "p": (16, 16, 1, 1),
    "q": (16, 16, 1, 1),
    "wide": (64, 16, 1, 1),
    "narrow": (16, 64, 1, 1),
    "two": (16, 32, 1, 1),
    "three": (16, 24, 1, 1),
    "half": (8, 8, 1, 1),
    "d": (16, 1, 3, 3),
    "c": (1, 16, 1, 1),
    "e": (1, 16, 1, 1),
    "s": (1,),
}
INTEGERS = {"sizes": [8, 8], "rows": [0, 16, -1], "last": [-1]}

# Each takes `x`, channels last, and gives `z`.
GRAPHS = {
    "scales-and-shifts": (1, "a = Conv(x, p) b = Add(a, c) f = Mul(s, b) g = Div(f, e) z = Sub(g, c)"),
    "activation-and-residual": (1, "a = Conv<pads=[1,1,1,1]>(x, k) b = Sigmoid(a) f = Mul(a, b) z = Add(f, x)"),
    "producer-in-front": (1, "a = Relu(x) z = Conv<pads=[1,1,1,1]>(a, k)"),
    "costly-producer-read-once": (1, "a = Tanh(x) b = Mul(a, c) z = Conv(b, p)"),
    "depthwise-then-pointwise": (1, "a = Conv<group=16,pads=[1,1,1,1]>(x, d) b = Relu(a) z = Conv(b, p)"),
    "two-linear-layers": (1, "a = Conv(x, wide) z = Conv(a, narrow)"),
    "split-and-concat": (
        3,
        "a = Conv(x, p) l, r = Split<axis=1>(a, sizes) b = Conv(r, half) "
        "f = Concat<axis=1>(l, r, b) z = Conv(f, three)",
    ),
    "value-used-twice": (2, "a = Conv(x, p) b = Relu(a) f = Conv(b, q) z = Add(f, b)"),
    "upsampled-piece": (
        3,
        'a = MaxPool<kernel_shape=[2,2],strides=[2,2]>(x) b = Resize(a, "", twice) '
        "f = Concat<axis=1>(b, x) z = Conv(f, two)",
    ),
    "gate-known-first": (3, "a = Conv(x, p) m = GlobalAveragePool(a) g = Sigmoid(m) z = Mul(a, g)"),
    "softmax": (1, "z = Softmax<axis=1>(x)"),
    "decomposed-normalisation": (
        1,
        "m = ReduceMean(x, last) a = Sub(x, m) b = Mul(a, a) v = ReduceMean(b, last) r = Sqrt(v) z = Div(a, r)",
    ),
    "views": (
        1,
        "a = Reshape(x, rows) b = Transpose<perm=[0,2,1]>(a) f = Exp(b) g = Transpose<perm=[0,2,1]>(f) "
        "h = Shape(x) z = Reshape(g, h)",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_kernels_are_few_and_right(name):
    launches, body = GRAPHS[name]
    random = np.random.default_rng(0)
    weights = {
        key: random.uniform(0.2, 1, shape).astype(np.float32) / np.float32(np.prod(shape[1:]))
        for key, shape in SHAPES.items()
    }
    weights |= {key: np.array(values) for key, values in INTEGERS.items()} | {"twice": np.float32([1, 1, 2, 2])}
    turn, turn_back = "x = Transpose<perm=[0,3,1,2]>(image)", "y = Transpose<perm=[0,2,3,1]>(z)"
    source = build(f"(float[n,12,20,16] image) => (float y) {{ {turn} {body} {turn_back} }}", **weights)
    feeds = {"image": random.standard_normal((2, 12, 20, 16), np.float32)}

    model = isomorph.compile(source)
    np.testing.assert_allclose(model.run(feeds)["y"], interpret(source, feeds)["y"], rtol=1e-4, atol=1e-5)
    assert len(re.findall(r"^  launch ", model.as_text(), re.MULTILINE)) == launches, model.as_text()


def test_a_scale_that_would_overflow_the_weights_stays_outside():
    weights = {"w": np.full((1, 1), 1e30, np.float32), "s": np.float32([1e30])}
    model = isomorph.compile(build("(float[n,1] x) => (float y) { a = MatMul(x, w) y = Mul(a, s) }", **weights))
    np.testing.assert_allclose(model.run({"x": np.float32([[1e-30], [0]])})["y"], [[1e30], [0]], rtol=1e-6)


@pytest.mark.parametrize("pieces", ["a{0}, a{0}", "l{0}, r{0}"])
def test_nested_concatenations_do_not_multiply_a_kernels_size(pieces):
    step = "l{0} = Neg(a{0}) r{0} = Abs(a{0}) b{0} = Concat<axis={2}>(%s) a{1} = Slice(b{0}, one, end, axis{2}, two)"
    body = " ".join((step % pieces).format(i, i + 1, i % 2) for i in range(24))
    integers = {"one": 1, "end": 99, "two": 2, "axis0": 0, "axis1": 1}
    weights = {name: np.array([value]) for name, value in integers.items()}
    source = build(f"(float[7,9] a0) => (float a24) {{ {body} }}", **weights)
    feeds = {"a0": np.arange(63, dtype=np.float32).reshape(7, 9)}
    np.testing.assert_equal(isomorph.compile(source).run(feeds), interpret(source, feeds))
