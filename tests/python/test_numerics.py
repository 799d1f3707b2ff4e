"""The contract of docs/numerics.md."""

import numpy as np
import pytest

import isomorph
import isomorph.ir
from contract import Convolution, convolve
from graphs import build
from isomorph.testing import compile_logged, interpret

f16, f32 = np.float16, np.float32


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(f32)


def run(source, x, **options):
    return isomorph.compile(source, **options).run({"x": x})["y"]


def rewrites(source, **options):
    return {rewrite for rewrite, _ in compile_logged(source, **options)[1]()}


def assert_as_interpreted(source, x, **options):
    np.testing.assert_array_equal(run(source, x, **options), interpret(source, {"x": x})["y"])


# A result depends on its own terms


def uneven_images(channels, size=29):
    random = np.random.default_rng(1)
    shape = (channels, size, size)
    for height in (30, 300, 3e3, 65535, 1e8, 1e20, 9.96921e36):
        x = random.standard_normal(shape)
        yield np.where(random.random(shape) < 0.02 / channels, height, x)
        yield np.where(random.random(shape[1:]) < 0.02, -height, x)
        in_every_window = x.copy()
        in_every_window[5, ::3, ::3] = height
        yield in_every_window
    hole = random.random(shape)
    hole[:, 7:20, 9:22] = 0
    yield hole
    yield hole * 1e-25
    yield hole * (random.random(shape) < 0.01)
    yield np.concatenate([hole[: channels // 2], random.random(shape)[channels // 2 :]])
    yield random.standard_normal(shape) + 101325
    for along in ((channels, 1, 1), (size, 1), (size,)):
        yield random.standard_normal(shape) * 10 ** random.uniform(-6, 6, along)


def scaled(w, place, factor):
    w[place] *= f32(factor)
    return w


FILTERS = {
    "normal": lambda w: w,
    "positive": lambda w: 1 + w / 10,
    "a tiny tap": lambda w: scaled(w, np.s_[:, 5, 1, 1], 1e-7),
    "a tiny centre": lambda w: scaled(w, np.s_[..., 1, 1], 1e-4),
    "causal": lambda w: scaled(w, np.s_[..., 2:, :], 0),
    "blind to half the channels": lambda w: scaled(w, np.s_[:7, 16:], 0),
    "nearly blind to them": lambda w: scaled(w, np.s_[:7, 16:], 1e-3),
    "pruned": lambda w: w * (np.abs(w) > 1),
    "unlike channels": lambda w: w * np.logspace(-8, 0, w.shape[1], dtype=f32)[:, None, None],
}


@pytest.mark.parametrize("kind", FILTERS)
def test_no_input_spoils_a_result_that_cannot_see_it(kind):
    layer = Convolution(FILTERS[kind](normal(32, 32, 3, 3)) / 1024)
    assert max(layer.excess(x) for x in uneven_images(32)) <= 1


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((40, 27, 3, 3), {}),
        ((64, 64, 3, 3), {"stride": 2}),
        ((32, 32, 3, 3), {"dilation": 2, "pad": 2}),
        ((24, 32, 5, 5), {"pad": 0}),
        ((32, 48, 1, 7), {"pad": 3}),
    ],
)
def test_each_kind_of_winograd_is_guarded(shape, window, lanes):
    layer = Convolution(normal(*shape) / 1024, target=f"host/lanes={lanes}", **window)
    assert layer.uses_winograd
    assert max(layer.excess(x) for x in uneven_images(shape[1])) <= 1


def test_outliers_on_a_filters_weakest_weights():
    w = normal(32, 256, 3, 3) / 48
    layer = Convolution(w)
    assert layer.uses_winograd
    for count in (4, 18, 32, 64):
        for weights in np.abs(w[:4]):
            weakest = weights < np.sort(weights, None)[count]
            assert layer.excess(np.tile(weakest, (1, 5, 5)) * (1e4 + 1e3 * normal(256, 15, 15))) <= 1


def test_weights_near_the_denormals_are_not_transformed():
    assert Convolution((1.5 + normal(32, 32, 3, 3) / 10) * f32(2e-38)).excess(normal(32, 24, 24) * 1e30) <= 1


def test_dead_filters_and_channels_leave_winograd_in_use():
    w = normal(32, 32, 3, 3) / 1024
    decayed = (10 ** np.random.default_rng(0).uniform(-30, -12, w.shape)).astype(f32)
    w[:9], w[:, :9] = w[:9] * decayed[:9], w[:, :9] * decayed[:, :9]
    layer = Convolution(w, normal(32))
    assert layer.uses_winograd
    assert max(layer.excess(x) for x in uneven_images(32)) <= 1
    graph = """(float[1,24,24,32] x) => (float y) {
      t = Transpose<perm=[0,3,1,2]>(x)  a = Conv(t, w)  y = BatchNormalization(a, ones, shift, zeros, ones) }"""
    assert "winograd" in rewrites(build(graph, w=w, ones=np.ones(32, f32), shift=normal(32), zeros=np.zeros(32, f32)))


def test_shifts_that_cancel_make_no_filter_dead():
    w = normal(32, 32, 3, 3)
    w[0, :, 1:] = 0
    graph = """(float[1,24,24,32] x) => (float y) {
      t = Transpose<perm=[0,3,1,2]>(x)  a = Conv(t, w)  b = Sub(a, c)  y = Add(b, c) }"""
    assert "winograd" not in rewrites(build(graph, w=w, c=f32(1e7) * np.eye(32, dtype=f32)[0, :, None, None]))


@pytest.mark.parametrize("terms", [4000, 300_000])
@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        ("(float[1,{n}] x) => (float y) {{ y = MatMul(x, w) }}", (-1, 16)),
        ("(float[1,1,{n}] x) => (float y) {{ y = Conv(x, w) }}", (16, 1, -1)),
        ("(float[1,16,{n}] x) => (float y) {{ y = Conv<group=16>(x, w) }}", (16, 1, -1)),
        ("(float[1,{quarter},2,2] x) => (float y) {{ y = Conv(x, w) }}", (16, -1, 2, 2)),
    ],
)
def test_small_terms_are_not_lost_behind_a_large_one(graph, shape, terms):
    source = build(graph.format(n=terms, quarter=terms // 4), w=np.full(16 * terms, 0.5, f32).reshape(shape))
    model = isomorph.compile(source)
    x = np.full(model.inputs[0].shape, 0.99, f32)
    x.reshape(-1, terms)[:, 0] = 2**24
    np.testing.assert_allclose(model.run({"x": x})["y"], (2**24 + 0.99 * (terms - 1)) / 2, rtol=1e-4)


ATTENTION = """(float[1,m,16] q, float[1,16,n] k, float[1,n,16] v) => (float y) {
  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v) }"""


@pytest.mark.parametrize("rows", [1, 32])
@pytest.mark.parametrize(("keys", "first", "rest"), [(50, 3e38, 3e38), (6000, 2**24, 0.99)])
def test_attention_neither_overflows_nor_drifts(rows, keys, first, rest):
    v = np.full((1, keys, 16), rest, f32)
    v[:, 0] = first
    feeds = {"q": np.zeros((1, rows, 16), f32), "k": np.zeros((1, 16, keys), f32), "v": v}
    np.testing.assert_allclose(isomorph.compile(build(ATTENTION)).run(feeds)["y"], v.mean(dtype=float), rtol=1e-4)


@pytest.mark.parametrize("rows", [1, 32])
def test_a_growing_scale_does_not_make_the_queries_overflow(rows):
    source = build(ATTENTION.replace("s = MatMul(q, k)", "r = MatMul(q, k)  s = Mul(r, c)"), c=f32(100))
    feeds = {"q": np.full((1, rows, 16), 9.96921e36, f32), "k": normal(1, 16, 5) / 100, "v": normal(1, 5, 16)}
    np.testing.assert_allclose(isomorph.compile(source).run(feeds)["y"], interpret(source, feeds)["y"], equal_nan=False)


@pytest.mark.parametrize("rows", [1, 32])
def test_scaled_queries_do_not_overflow(rows):
    source = build(ATTENTION.replace("s = MatMul(q, k)", "r = Mul(q, c)  s = MatMul(r, k)"), c=f32(0.01))
    feeds = {"q": np.full((1, rows, 16), 4, f32), "k": normal(1, 16, 5), "v": normal(1, 5, 16)}
    feeds["k"][..., 2] = 9.96921e36
    np.testing.assert_allclose(isomorph.compile(source).run(feeds)["y"], feeds["v"][:, [2] * rows], rtol=1e-5)


# Whole numbers stay whole


@pytest.mark.parametrize("whole", [np.s_[:], np.s_[3]])
@pytest.mark.parametrize("unit", [1, 1 / 16])
def test_a_whole_filter_counts_exactly(whole, unit):
    w = normal(32, 32, 3, 3)
    w[whole] = np.round(3 * w[whole]) * unit
    x = np.round(100 * normal(32, 24, 24))
    np.testing.assert_array_equal(Convolution(w)(x)[whole], convolve(x, w, pad=1)[whole])


@pytest.mark.parametrize("step", ["Div", "Mul"])
def test_whole_weights_take_no_scale(step):
    graph = f"(float[n,3] x) => (float y) {{ a = MatMul(x, w)  y = {step}(a, c) }}"
    source = build(graph, w=f32([[2126], [7152], [722]]), c=f32(10000 if step == "Div" else 1e-4))
    assert_as_interpreted(source, np.arange(256, dtype=f32).repeat(3).reshape(256, 3))


# Rewrites

EYE = np.eye(8, dtype=f32)[..., None, None]
CENTRING = {
    "joined": "a = Conv(x, v, shift)  y = Conv(a, w)",
    "scaled": "a = Conv(x, v, shift)  b = Mul(a, third)  y = Conv(b, w)",
    "normalised": "a = Conv(x, v)  b = BatchNormalization(a, ones, ones, mean, ones)  y = Conv(b, w)",
    "normalised alone": "y = BatchNormalization(x, ones, ones, pressure, ones)",
}


@pytest.mark.parametrize("body", CENTRING.values(), ids=CENTRING)
@pytest.mark.parametrize("gain", [1, 0.5])
def test_a_large_shift_is_taken_off_first(body, gain):
    pressure = np.full(8, 101325, f32)
    constants = {"shift": -gain * pressure, "mean": gain * pressure, "pressure": pressure, "ones": np.ones(8, f32)}
    graph = f"(float[1,8,16,16] x) => (float y) {{ {body} }}"
    source = build(graph, v=gain * EYE, w=normal(6, 8, 1, 1), third=f32(1 / 3), **constants)
    x = normal(1, 8, 16, 16) + f32(101325)
    np.testing.assert_allclose(run(source, x), interpret(source, {"x": x})["y"], atol=1e-5)


def test_a_weak_filters_shift_is_judged_by_its_own_weights():
    gains = f32([1.5, 2**-24])
    graph = "(float[n,2] x) => (float y) { a = MatMul(x, w)  b = Add(a, shift)  y = Mul(b, c) }"
    source = build(graph, w=np.diag(gains), shift=f32([0, -101325]) * gains, c=f32(0.3) / gains)
    assert_as_interpreted(source, normal(50, 2) + f32([0, 101325]))


@pytest.mark.parametrize("last", ["Floor(t)", "Cast<to=6>(t)", "GreaterOrEqual(t, grey)", "Ceil(t)"])
def test_nothing_is_merged_before_a_threshold(last):
    graph = f"""(float[n,3] x) => (float y) {{
      a = MatMul(x, w)  b = Div(a, total)  c = Relu(b)  t = Transpose(c)  u = {last}  y = Cast<to=1>(u) }}"""
    greys = np.arange(256, dtype=f32)
    source = build(graph, w=f32([[2126], [7152], [722]]) / 32, total=f32(10000 / 32), grey=greys)
    assert_as_interpreted(source, greys.repeat(3).reshape(256, 3))


def test_a_scale_does_not_push_weights_among_the_denormals():
    w = normal(8, 4)
    w[:, 0] *= f32(1e-30)
    source = build("(float[n,8] x) => (float y) { a = MatMul(x, w)  y = Mul(a, c) }", w=w, c=f32(1e-12))
    x = normal(5, 8) * f32(1e30)
    np.testing.assert_allclose(run(source, x), interpret(source, {"x": x})["y"], rtol=1e-4)


@pytest.mark.parametrize("signs", ["mixed", "positive", "partly positive"])
def test_joined_layers_put_nan_and_infinity_where_the_plain_ones_do(signs):
    v, w = normal(32, 4, 1, 1), normal(4, 32, 1, 1, seed=1)
    positive = {"mixed": 0, "partly positive": 2, "positive": 4}[signs]
    v[:, :positive], w[:positive] = np.abs(v[:, :positive]), np.abs(w[:positive])
    source = build("(float[1,4,8,8] x) => (float y) { a = Conv(x, v)  y = Conv(a, w) }", v=v, w=w)
    assert ("join-pointwise" in rewrites(source)) == (signs != "partly positive")
    x = normal(1, 4, 8, 8)
    x[0, 1, 2, 3], x[0, 2, 5, 5] = np.inf, -np.inf
    np.testing.assert_allclose(run(source, x), interpret(source, {"x": x})["y"], atol=1e-4)


@pytest.mark.parametrize("scale", [-1.3, 0.7])
def test_a_scaled_input_overflows_where_the_plain_one_does(scale):
    graph = "(float[1,8,4,4] x) => (float y) { a = Mul(x, c)  y = Conv(a, w) }"
    source = build(graph, c=f32(scale), w=normal(8, 8, 1, 1) / 10)
    x = normal(1, 8, 4, 4)
    x[0, 2, 1, 1] = 3e38
    np.testing.assert_allclose(run(source, x), interpret(source, {"x": x})["y"], rtol=1e-4, atol=1e-5)
    assert ("absorb-input-affine" in rewrites(source)) == (abs(scale) < 1)


def test_pooling_first_does_not_overflow():
    graph = "(float[1,8,16,16] x) => (float y) { a = Conv(x, w)  y = GlobalAveragePool(a) }"
    source = build(graph, w=normal(8, 8, 1, 1) / 1000)
    assert "pool-before-pointwise" in rewrites(source)
    x = np.full((1, 8, 16, 16), 9.96921e36, f32)
    np.testing.assert_allclose(run(source, x), interpret(source, {"x": x})["y"], rtol=1e-4)


# The steps after a sum follow IEEE 754

LAYERS = {
    "product": ("MatMul(x, w)", (32, 32)),
    "pointwise": ("Conv(t, w)", (32, 32, 1, 1)),
    "winograd": ("Conv<pads=[1,1,1,1]>(t, w)", (32, 32, 3, 3)),
    "depthwise": ("Conv<group=32>(t, w)", (32, 1, 3, 3)),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("steps", ["b = Add(a, tiny)  y = Log(b)", "b = Add(a, small)  y = Mul(b, small)"])
def test_denormals_outside_a_sum_are_kept(layer, steps):
    call, shape = LAYERS[layer]
    graph = f"(float[1,24,24,32] x) => (float y) {{ t = Transpose<perm=[0,3,1,2]>(x)  a = {call}  {steps} }}"
    source = build(graph, w=normal(*shape), tiny=f32(1e-38), small=f32(1e-20))
    x = np.zeros((1, 24, 24, 32), f32)
    np.testing.assert_allclose(run(source, x), interpret(source, {"x": x})["y"], rtol=1e-4)


@pytest.mark.parametrize("steps", ["b = Div(a, c)  y = Neg(b)", "b = Mul(a, c)  y = Add(b, c)"])
def test_each_step_after_a_sum_rounds_as_written(steps):
    source = build(
        f"(float[n,8] x) => (float y) {{ s = MatMul(x, w)  a = Relu(s)  {steps} }}", w=EYE[..., 0, 0], c=f32(0.7)
    )
    assert_as_interpreted(source, normal(100, 8))


@pytest.mark.parametrize("step", ["Log(t)", "Div(s, t)"])
def test_the_steps_inside_attention_keep_denormals(step):
    graph = ATTENTION.replace("p = Softmax(s)", f"t = Add(s, tiny)  l = {step}  p = Softmax(l)")
    feeds = {"q": np.zeros((1, 9, 16), f32), "k": normal(1, 16, 5), "v": np.ones((1, 5, 16), f32)}
    np.testing.assert_allclose(isomorph.compile(build(graph, tiny=f32(1e-38))).run(feeds)["y"], 1, rtol=1e-6)


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v2", "host/lanes=4", "host"])
@pytest.mark.parametrize("dtype", [f32, np.float64])
@pytest.mark.parametrize("count", [9, 10, 11, 49])
def test_idle_lanes_add_no_nan_to_a_sum_of_quotients(count, dtype, target):
    element = "float" if dtype == f32 else "double"
    graph = f"({element}[{count}] x) => (y) {{ q = Div(x, k)  y = ReduceSum(q) }}"
    divisors = np.arange(1, count + 1, dtype=dtype)
    assert isomorph.compile(build(graph, k=divisors), target=target).run({"x": divisors * 3})["y"] == 3 * count


# A value is one value

READERS = {
    "an output": "seen = Identity(c)",
    "a moved output": "t = Transpose(c)  seen = Transpose(t)",
    "a twin": "seen = Mul(x, k)",
    "a choice": "seen = ThresholdedRelu<alpha=0.1>(c)",
    "a maximum": "seen = Max(c, c)",
    "a cast": "wide = Cast<to=1>(c)  seen = Cast<to=10>(wide)",
    "a cache": "both = Concat<axis=0>(x, c)  rest, seen = Split<axis=0, num_outputs=2>(both)",
    "a sequence": "s = SequenceConstruct(c)  seen = SequenceAt(s, zero)",
    "a loop": """seen = Loop(zero, , c) <body = b (int64 i, bool on, float16[8,64] v) => (bool go, float16[8,64] u) {
      go = Identity(on)  u = Add(v, v) }>""",
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_all_readers_of_a_half_see_one_number(reader):
    graph = f"(float16[8,64] x) => (float16 seen, float16 y) {{ c = Mul(x, k)  {reader}  y = Sub(c, near) }}"
    x = (1 + normal(8, 64) / 100).astype(f16)
    results = isomorph.compile(build(graph, k=f16(0.37), near=f16(0.37), zero=np.array(0))).run({"x": x})
    np.testing.assert_array_equal(results["y"], results["seen"] - f16(0.37))


@pytest.mark.parametrize(
    "reader", ["m, seen = MaxPool<kernel_shape=[3,3]>(c)", "seen = MaxRoiPool<pooled_shape=[2,2]>(c, region)"]
)
def test_a_half_is_rounded_if_a_window_searches_it(reader):
    graph = f"(float16[1,2,8,32] x) => (seen, y) {{ c = Mul(x, k)  {reader}  y = Sub(c, k) }}"
    source = build(graph, k=f16(0.37), region=f16([[0, 1, 1, 30, 6]]))
    feeds = {"x": (1 + normal(1, 2, 8, 32) / 100).astype(f16)}
    np.testing.assert_equal(isomorph.compile(source).run(feeds), isomorph.compile(source, exact=True).run(feeds))


@pytest.mark.parametrize("scores", ["Gemm<transB=1>(x, x)", "ReduceSum<keepdims=0>(pairs, last)"])
def test_all_readers_of_a_sum_see_one_number(scores):
    graph = f"""(double[13,16] x) => (double y) {{
      rows = Unsqueeze(x, middle)  pairs = Mul(rows, x)  s = {scores}  y = Softmax(s) }}"""
    source = build(graph, middle=np.array([1]), last=np.array([2]))
    np.testing.assert_array_equal(run(source, normal(13, 16).astype(float) * 1.1e20).sum(1), 1)


def test_a_half_equals_its_own_maximum():
    graph = """(float16[n,64] x) => (bool y) {
      c = Mul(x, k)  wide = Cast<to=1>(c)  most = ReduceMax(wide, axes)  narrow = Cast<to=10>(most)
      y = Equal(c, narrow) }"""
    assert run(build(graph, k=f16(0.37), axes=np.array([1])), normal(200, 64).astype(f16)).any(1).all()


def test_a_cast_in_a_module_rounds():
    module = isomorph.ir.parse("""isomorph 1
    def main(x: f32[n]) {
      narrow = cast(x, dtype=f16)
      wide = cast(narrow, dtype=f32)
      return wide
    }""")
    x = normal(50)
    (y,) = isomorph.compile(module).run({"x": x}).values()
    np.testing.assert_array_equal(y, x.astype(f16))


def test_a_half_that_is_only_computed_with_stays_wide():
    source = build("(float16[n] x) => (float16 y) { square = Mul(x, x)  y = Sqrt(square) }")
    assert run(source, f16([1000])) == 1000
    assert run(source, f16([1000]), exact=True) == np.inf


# exact=True

CHANGES_BITS = {
    *("winograd", "absorb-scale", "absorb-shift", "absorb-input-affine", "join-pointwise", "pool-before-pointwise"),
    "shorten-epilogue",
}


def test_exact_transforms_nothing_and_still_uses_tuned_kernels():
    source = build(
        """(float[1,32,24,24] x) => (float y) {
          m = Mul(x, c)  p = Conv(m, v)  q = Relu(p)  a = Conv<pads=[1,1,1,1]>(q, w, bias)  b = Mul(a, c)
          d = Add(b, c)  e = Sigmoid(d)  f = Conv(e, wide)  g = Conv(f, narrow)  h = Relu(g)  i = Conv(h, v)
          y = GlobalAveragePool(i) }""",
        v=normal(32, 32, 1, 1),
        w=normal(32, 32, 3, 3) / 16,
        wide=normal(128, 32, 1, 1),
        narrow=normal(32, 128, 1, 1, seed=1),
        bias=normal(32),
        c=f32(0.3),
    )
    assert rewrites(source) >= CHANGES_BITS
    fired = rewrites(source, exact=True)
    assert "product" in fired
    assert not fired & CHANGES_BITS
    x = normal(1, 32, 24, 24)
    np.testing.assert_allclose(run(source, x, exact=True), interpret(source, {"x": x})["y"], rtol=1e-4)


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize(
    ("size", "taps", "window"),
    [(7, 3, {}), (None, 3, {}), (20, 3, {"stride": 2}), (20, 3, {"dilation": 9, "pad": 9}), (9, 5, {"pad": 6})],
)
def test_a_direct_convolution_leaves_out_only_the_padding(size, taps, window, lanes):
    layer = Convolution(normal(20, 200, taps, taps), size=size, exact=True, target=f"host/lanes={lanes}", **window)
    assert layer.excess(normal(200, size or 11, size or 11)) <= 0.01


def test_exact_keeps_denormal_weights():
    source = build("(float[n,8] x) => (float y) { y = MatMul(x, w) }", w=EYE[..., 0, 0] * f32(1e-40))
    assert_as_interpreted(source, normal(3, 8) * f32(1e30), exact=True)
