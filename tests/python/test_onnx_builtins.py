"""Casts, quantisation, searches, scatters, strings and random numbers, beyond what ONNX's node tests reach."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import isomorph
from graphs import assert_refused, build
from nodes import assert_close, assert_like_onnxruntime, f32, floats, i64, node_model, run_node


def integers(dtype, *shape, low=None, high=None):
    limits = np.iinfo(dtype)
    bounds = limits.min if low is None else low, limits.max if high is None else high
    return np.random.default_rng(len(shape)).integers(*bounds, shape, dtype, endpoint=True)


def words(*texts):
    return np.array(texts, object)


TIES = integers(np.int64, 3, 500, 2, low=-20, high=20)
CORNERS = floats(2, 300, 4) * 2
SCALES = f32(0.02, 0.5, 0.13)
U8, I8 = np.uint8(121), np.int8(-3)
QUANTISED_CONV = [integers(np.uint8, 2, 4, 6, 5), SCALES[0], U8, integers(np.int8, 3, 4, 3, 3, low=-60, high=60)]

LIKE_ONNXRUNTIME = [
    ("Cast", [f32(0.1, -2.5e-7, 1e20, np.nan, -np.inf, 3)], 13, {"to": TensorProto.STRING}),
    ("Cast", [i64(-(2**63), 0, 17)], 13, {"to": TensorProto.STRING}),
    ("Cast", [words("1e-5", "+INF", "-inf", "nAn", " 3.5", "1e60")], 13, {"to": TensorProto.FLOAT}),
    ("Cast", [words("100.5", "-9007199254740993", "+4")], 13, {"to": TensorProto.INT64}),
    ("QuantizeLinear", [floats(4, 3) * 9, SCALES[:1], np.array([I8])], 10, {}),
    ("QuantizeLinear", [floats(4, 3, 5) * 9, SCALES, integers(np.uint8, 3)], 13, {"axis": -2}),
    (
        "QuantizeLinear",
        [floats(2, 7) * 9, np.stack([SCALES, SCALES * 2]), integers(np.int8, 2, 3)],
        21,
        {"block_size": 3},
    ),
    ("DequantizeLinear", [integers(np.int32, 3, 4), SCALES], 13, {"axis": 0}),
    ("DynamicQuantizeLinear", [np.zeros((2, 3), np.float32)], 11, {"outputs": 3}),
    ("MatMulInteger", [integers(np.uint8, 2, 5, 700), integers(np.uint8, 700, 3), U8, integers(np.uint8, 3)], 10, {}),
    (
        "QLinearConv",
        [*QUANTISED_CONV, SCALES, np.zeros(3, np.int8), np.float32(3), U8, integers(np.int32, 3, low=-999, high=999)],
        10,
        {"pads": [1, 0, 2, 1]},
    ),
    ("TopK", [TIES.astype(np.float32)], 9, {"k": 7, "axis": 1, "outputs": 2}),
    ("TopK", [TIES.astype(np.float64), i64(500)], 10, {"axis": 1, "outputs": 2, "fed": 2}),
    ("TopK", [TIES.astype(np.int32), i64(40)], 11, {"axis": -2, "largest": 0, "outputs": 2}),
    ("TopK", [floats(2, 3), i64(0)], 11, {"outputs": 2}),
    ("NonZero", [TIES // 15], 13, {}),
    ("NonZero", [np.zeros((2, 0, 3), bool)], 13, {}),
    ("NonZero", [f32(np.nan, -0.0, 1e-45)], 13, {}),
    ("Compress", [TIES, np.array([False, True])], 11, {"axis": 0, "fed": 2}),
    ("Compress", [TIES, TIES > 9], 11, {"fed": 2}),
    ("Unique", [TIES // 9], 11, {"axis": 1, "sorted": 0, "outputs": 4}),
    ("Unique", [words("b", "", "é", "b", "a")], 11, {"outputs": 4}),
    ("NonMaxSuppression", [CORNERS, floats(2, 3, 300).round(1), i64(50), f32(0.3), f32(-0.5)], 11, {"fed": 5}),
    (
        "NonMaxSuppression",
        [abs(CORNERS), floats(2, 1, 300), i64(2**62), f32(0.1)],
        10,
        {"fed": 2, "center_point_box": 1},
    ),
    ("NonMaxSuppression", [CORNERS, floats(2, 1, 300)], 11, {"fed": 2}),
    ("CumSum", [TIES.astype(np.int32), np.int64(1)], 14, {"exclusive": 1, "reverse": 1}),
    ("CumSum", [floats(2, 0), np.int32(-1)], 11, {"exclusive": 1}),
    ("Scatter", [floats(3, 4), i64(2, -1)[None], floats(1, 2, seed=1)], 9, {"axis": 1, "fed": 3}),
    ("ScatterElements", [words("a", "b", "c"), i64(2, 0), words("x", "y")], 13, {"fed": 3}),
    ("ScatterElements", [TIES[0], TIES[1] * 20, TIES[2]], 18, {"reduction": "max", "fed": 3}),
    (
        "ScatterND",
        [floats(4, 3, 2), i64(-1, 0, 3, 0, 1, 2).reshape(3, 1, 2), floats(3, 1, 2)],
        16,
        {"reduction": "add", "fed": 3},
    ),
    ("Det", [floats(2, 3, 5, 5)], 11, {}),
    ("Det", [np.ones((3, 3), np.float32)], 11, {}),
    ("StringConcat", [words("a", "ß")[:, None], words("", "x", "y")], 20, {"fed": 2}),
    ("StringSplit", [words(" a  b c", "", "d")], 20, {"maxsplit": 1, "outputs": 2}),
    ("StringSplit", [words("a--b----", "", "--")], 20, {"delimiter": "--", "outputs": 2}),
    ("RegexFullMatch", [words("éa", "a", "")], 20, {"pattern": r"\pL{2}|"}),
    (
        "TfIdfVectorizer",
        [words("a", "b", "x", "a", "b", "b").reshape(2, 3)],
        9,
        {
            "mode": "TFIDF",
            "min_gram_length": 1,
            "max_gram_length": 2,
            "max_skip_count": 1,
            "ngram_counts": [0, 2],
            "pool_strings": ["a", "b", "a", "b", "b", "b"],
            "ngram_indexes": [2, 0, 3, 1],
            "weights": [0.5, 2.0, 3.0, 7.0],
        },
    ),
]


@pytest.mark.parametrize(
    ("op_type", "inputs", "opset", "options"),
    LIKE_ONNXRUNTIME,
    ids=[f"{case[0]}-{case[2]}" for case in LIKE_ONNXRUNTIME],
)
def test_matches_onnxruntime(op_type, inputs, opset, options):
    assert_like_onnxruntime(op_type, inputs, opset, symbolic=True, **options)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options", "message"),
    [
        ("Cast", [words("twelve")], {"to": TensorProto.FLOAT}, "twelve"),
        ("Cast", [words("-1")], {"to": TensorProto.UINT64}, "-1"),
        ("TopK", [floats(3), i64(4)], {"outputs": 2}, "4 elements"),
        ("TopK", [floats(3), i64(-1)], {"outputs": 2}, "-1 elements"),
        ("Compress", [floats(2), np.ones(3, bool)], {}, "out of range"),
        ("ScatterElements", [floats(3), i64(3), floats(1)], {}, "out of range"),
        ("ScatterND", [floats(3, 2), i64(0, -3)[None], floats(1)], {}, "out of range"),
        ("ScatterND", [floats(3, 2), i64(0)[None], floats(1, 3)], {}, "updates"),
        ("MaxUnpool", [floats(1, 1, 1), i64(2)[None, None]], {"kernel_shape": [2]}, "out of range"),
        ("NonMaxSuppression", [CORNERS, floats(2, 1, 300), i64(5), f32(1.5)], {}, "1.5"),
        ("NonMaxSuppression", [CORNERS, floats(2, 1, 299)], {}, "boxes"),
        ("RegexFullMatch", [words("a")], {"pattern": "(a"}, "regular expression"),
        ("Det", [floats(2, 3)], {}, "[2, 3]"),
    ],
)
def test_a_bad_value_is_an_error_that_names_the_node(op_type, inputs, options, message):
    assert_refused(lambda: run_node(op_type, inputs, 21, fed=len(inputs), **options), "tested", message)


def test_nan_is_the_largest_and_equals_itself():
    x = f32(1, np.nan, -np.inf, -0.0, 0, -np.nan, np.inf)
    assert run_node("TopK", [x, i64(7)], 21, outputs=2)[1].tolist() == [1, 5, 6, 0, 3, 4, 2]
    assert run_node("Unique", [x], 21, outputs=4)[3].tolist() == [1, 2, 1, 1, 2]


@pytest.mark.parametrize(("opset", "expected"), [(23, np.nan), (24, 240)])
def test_infinity_saturates_without_minus_zero_from_opset_24(opset, expected):
    [result] = run_node("Cast", [f32(np.inf, 1e6)], opset, to=TensorProto.FLOAT8E4M3FNUZ)
    np.testing.assert_array_equal(result.astype(np.float32), [expected, 240])


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [2, 2, 4, 2.0**-127, 2.0**127]),
        ("down", 1, [1, 1, 4, 2.0**-127, 2.0**127]),
        ("nearest", 0, [1, 2, 4, np.nan, np.nan]),
    ],
)
def test_rounding_to_a_bare_exponent(mode, saturate, expected):
    [result] = run_node(
        "Cast", [f32(1.1, 1.5, 4, 0, np.inf, np.nan)], 24, to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate
    )
    assert result.dtype == ml_dtypes.float8_e8m0fnu
    np.testing.assert_array_equal(result.astype(np.float64), [*expected, np.nan])


@pytest.mark.parametrize(("opset", "dtype"), [(7, np.float32), (10, bool), (12, bool)])
def test_dropout_keeps_everything_and_its_mask_became_bool(opset, dtype):
    assert_close(run_node("Dropout", [floats(4)], opset, outputs=2), [floats(4), np.ones(4, dtype)])


def test_case_changes_beyond_ascii_and_stop_words_ignore_it():
    [result] = run_node(
        "StringNormalizer", [words("Été", "ÜBER", "ж")[None]], 10, stopwords=["über"], case_change_action="UPPER"
    )
    assert result.tolist() == [["ÉTÉ", "Ж"]]


@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [
        ("q4_0", 32, 18),
        ("q4_1", 32, 20),
        ("q5_0", 32, 22),
        ("q5_1", 32, 24),
        ("q8_0", 32, 34),
        ("q8_1", 32, 36),
        ("iq4_nl", 32, 18),
        ("mxfp4", 32, 17),
        ("q2_k", 256, 84),
        ("q3_k", 256, 110),
        ("q4_k", 256, 144),
        ("q5_k", 256, 176),
        ("q6_k", 256, 210),
        ("q8_k", 256, 292),
    ],
)
def test_packed_formats_match_the_reference(name, elements, size):
    model, feeds = node_model(
        "DequantizePacked", [integers(np.uint8, 5 * size)], 29, format=f"gguf:{name}", shape=[5, elements]
    )
    with np.errstate(all="ignore"):
        [expected] = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_array_equal(isomorph.compile(model).run(feeds)["y0"], expected)


DRAWS = 200_000


def draw(op_type, inputs, **options):
    model, feeds = node_model(op_type, inputs, 21, fed=len(inputs), **options)
    return list(isomorph.compile(model, seed=1).run(feeds).values())


def assert_mean_is(samples, mean, deviation):
    assert abs(samples.mean(dtype=np.float64) - mean) < 4 * deviation / np.sqrt(samples.size)


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_uniform_numbers_fill_their_range_evenly_and_independently(dtype):
    [x] = draw("RandomUniform", [], shape=[DRAWS // 100, 100], low=-1.0, high=3.0, dtype=dtype)
    assert -1 <= x.min() < x.max() <= 3
    for edge in (-0.9, 0, 1, 2.5):
        assert_mean_is(x < edge, (edge + 1) / 4, 0.5)
    assert_mean_is((x[:, 1:] - 1) * (x[:, :-1] - 1), 0, 4 / 3)
    assert_mean_is((x[1:] - 1) * (x[:-1] - 1), 0, 4 / 3)


def test_normal_numbers_have_the_right_moments():
    [x] = draw("RandomNormalLike", [np.zeros(DRAWS, np.float32)], mean=5.0, scale=2.0, symbolic=True)
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert_mean_is(((x - 5) / 2) ** power, mean, np.sqrt(variance))


def test_choices_follow_their_probabilities():
    chances = f32(0.1, 0, 0.6, 0.3)
    with np.errstate(divide="ignore"):
        [classes] = draw("Multinomial", [np.log(chances)[None] + 50], sample_size=DRAWS)
    [coins] = draw("Bernoulli", [np.tile(chances, (DRAWS, 1))])
    for number, chance in enumerate(chances):
        assert_mean_is(classes == number, chance, np.sqrt(chance) + 1e-9)
        assert_mean_is(coins[:, number], chance, np.sqrt(chance) + 1e-9)


def test_dropout_in_training_scales_what_it_keeps():
    result, kept = draw("Dropout", [floats(DRAWS), np.float32(0.75), np.True_], outputs=2)
    assert_mean_is(kept, 0.25, 0.5)
    np.testing.assert_array_equal(result, floats(DRAWS) * kept * 4)


NOISE = """(int64 trips) => (float[n] a, float[n] b, float[m, n] c) {
    a = RandomNormal<shape = [5000]>()
    b = RandomNormal<shape = [5000]>()
    c = Loop<body = trip (int64 i, bool go) => (bool on, float[n] noise) {
        on = Identity(go)
        noise = RandomNormal<shape = [5000]>()
    }>(trips, "")
}"""


def test_a_seed_repeats_a_run_whose_draws_all_differ():
    def noise(**options):
        model = isomorph.compile(build(NOISE), **options)
        return [np.vstack(list(model.run({"trips": np.int64(2)}).values())) for _ in range(2)]

    first, again = noise(seed=3, threads=1)
    assert len({row.tobytes() for row in first}) == 4
    np.testing.assert_array_equal(again, first)
    np.testing.assert_allclose(noise(seed=3, threads=2, opt_level=0)[0], first, atol=1e-6)
    assert len({draws.tobytes() for draws in (first, noise(seed=4)[0], *noise())}) == 4
