"""The float operators of com.microsoft give what ONNX Runtime gives."""

import numpy as np
import pytest

import isomorph
from graphs import assert_refused
from isomorph.testing import interpret
from nodes import assert_close, floats, node_model, onnxruntime_outputs
from schemas import assert_defaults_are_the_schemas

LOWEST = float(np.finfo(np.float32).min)


def i32(values):
    return np.array(values, np.int32)


def check(op_type, inputs, compared=None, *, fed=99, domain="com.microsoft", **options):
    """`compared` selects the outputs, or the parts of them, that ONNX Runtime defines."""
    model, feeds = node_model(op_type, inputs, 21, fed=fed, domain=domain, **options)
    ours, theirs = list(isomorph.compile(model).run(feeds).values()), onnxruntime_outputs(model, feeds)
    assert_close(*(map(compared, (ours, theirs)) if compared else (ours, theirs)))
    assert_defaults_are_the_schemas(model)


def randoms(*shapes):
    return [None if shape is None else floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes"),
    [
        ("Gelu", [(3, 7)], {}),
        ("BiasGelu", [(2, 3, 7), (7,)], {}),
        ("FastGelu", [(2, 3, 7)], {}),
        ("FastGelu", [(2, 3, 7), (7,)], {}),
        ("QuickGelu", [(3, 7)], {}),
        ("QuickGelu", [(3, 7)], {"alpha": 0.6}),
        ("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,)], {}),
        ("SkipLayerNormalization", [(2, 3, 8), (1, 3, 8), (8,), (8,)], {"epsilon": 0.1}),
        ("SkipLayerNormalization", [(2, 3, 8), (3, 8), (8,), None, (8,)], {}),
        ("SkipSimplifiedLayerNormalization", [(3, 8), (3, 8), (8,)], {"epsilon": 0.1}),
        ("SkipSimplifiedLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,)], {}),
        ("FusedMatMul", [(2, 3, 4), (4, 5)], {"alpha": 0.5}),
        ("FusedMatMul", [(2, 4, 3), (2, 5, 4)], {"transA": 1, "transB": 1}),
        ("FusedMatMul", [(3, 2, 6, 4), (5, 2, 6, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ("FusedMatMul", [(4,), (5, 4)], {"transA": 1, "transB": 1}),
        ("FusedGemm", [(4, 3), (5, 4), (5,)], {"transA": 1, "transB": 1, "beta": 2.0, "activation": "Relu"}),
        *[("FusedGemm", [(3, 4), (4, 5)], {"activation": name}) for name in ("Tanh", "Softplus", "Softsign")],
        *[
            ("FusedGemm", [(3, 4), (4, 5)], {"activation": name, "activation_alpha": 0.3, **more})
            for name, more in [
                ("LeakyRelu", {}),
                ("Elu", {}),
                ("ThresholdedRelu", {}),
                ("Selu", {"activation_gamma": 1.5}),
                ("HardSigmoid", {"activation_beta": 0.4}),
            ]
        ],
        ("FusedConv", [(1, 4, 6, 6), (6, 2, 3, 3)], {"group": 2, "pads": [1] * 4, "activation": "Sigmoid"}),
        ("FusedConv", [(1, 2, 5, 5), (3, 2, 3, 3), (3,), (1, 3, 3, 3)], {"activation": "Relu"}),
        *[
            ("FusedConv", [(1, 2, 9), (3, 2, 3), (3,)], {"activation": name, "activation_params": parameters})
            for name, parameters in [("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])]
        ],
    ],
)
def test_layers(op_type, shapes, attributes):
    check(op_type, randoms(*shapes), fed=1, **attributes)


@pytest.mark.parametrize("op_type", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_a_skip_normalization_gives_its_sum(op_type):
    check(op_type, randoms((2, 3, 8), (2, 3, 8), (8,), (8,)), lambda outputs: outputs[::3], outputs=4, symbolic=True)


@pytest.mark.parametrize(("scale", "attributes"), [((8,), {}), ((3, 8), {"axis": 1, "epsilon": 0.1, "stash_type": 1})])
def test_simplified_layer_normalization(scale, attributes):
    check("SimplifiedLayerNormalization", randoms((2, 3, 8), scale), domain="", outputs=2, **attributes)


@pytest.mark.parametrize("has_all", [False, True])
def test_embed_layer_normalization(has_all):
    words, segments, mask = i32([[1, 9, 4], [0, 2, 2]]), i32([[0, 0, 1], [1, 1, 0]]), i32([[1, 1, 1], [1, 0, 0]])
    inputs = [words, None, *randoms((10, 8), (5, 8), None, (8,), (8,))]
    if has_all:
        inputs = [words, segments, *randoms((10, 8), (5, 8), (2, 8), (8,), (8,)), mask, i32([[4, 0, 1]])]
    check("EmbedLayerNormalization", inputs, outputs=3, epsilon=1e-3)


def test_a_negative_word_is_an_error():
    inputs = [i32([[-1]]), None, *randoms((10, 8), (5, 8), None, (8,), (8,))]
    model, feeds = node_model("EmbedLayerNormalization", inputs, 21, domain="com.microsoft")
    assert_refused(lambda: isomorph.compile(model).run(feeds), "tested")


PADDING = i32([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
MASKS = [None, i32([5, 2]), i32([4, 5, 1, 3]), PADDING, i32([[0] * 5, [1] * 5]), i32(floats(2, 5, 5) > 0)]


@pytest.mark.parametrize("mask", MASKS, ids=["none", "ends", "ranges", "keys", "blind", "pairs"])
@pytest.mark.parametrize(
    "attributes", [{}, {"unidirectional": 1, "scale": 0.2}, {"unidirectional": 1, "mask_filter_value": LOWEST}]
)
def test_attention_masks(mask, attributes):
    # Few digits, so that adding -10000 to a score rounds nothing.
    inputs = [np.round(x) / 2 for x in randoms((2, 5, 4), (4, 24), (24,))]
    check("Attention", [*inputs, mask], num_heads=2, **{**attributes, "scale": 0.25 if attributes else 0.0})


def test_attention_with_a_bias_and_other_widths():
    inputs = randoms((2, 5, 4), (4, 22), (22,), None, None, (1, 2, 5, 5))
    check("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6], fed=1)


@pytest.mark.parametrize("rows", [1, 3])
def test_attention_with_a_past(rows):
    inputs = randoms((2, rows, 4), (4, 24), (24,), None, (2, 2, 2, 6, 4))
    check("Attention", inputs, num_heads=2, unidirectional=1, outputs=2, symbolic=True)


@pytest.mark.parametrize(
    ("shapes", "mask", "attributes"),
    [
        ([(2, 3, 8), (2, 5, 8), (2, 5, 12)], None, {}),
        ([(2, 3, 8), (2, 5, 8), (2, 5, 12), (28,)], PADDING, {"scale": 0.7, "mask_filter_value": -5.0}),
        ([(2, 3, 8), (2, 2, 5, 4), (2, 2, 5, 4), (24,), None, (2, 1, 3, 5)], i32([5, 2]), {}),
        ([(2, 5, 8)] * 3, None, {"unidirectional": 1}),
        ([(2, 3, 8), (2, 5, 8), (2, 5, 8)], None, {"unidirectional": 1}),
        ([(2, 3, 8), (2, 5, 8), (2, 5, 8)], i32([5, 2, 0, 3, 6, 0, 5, 10]), {}),
        ([*[(2, 2, 8)] * 3, (24,), None, None, *[(2, 2, 3, 4)] * 2], PADDING, {"unidirectional": 1, "outputs": 3}),
        ([*[(2, 1, 8)] * 3, None, None, (1, 2, 1, 4), *[(2, 2, 3, 4)] * 2], None, {"outputs": 3}),
    ],
)
def test_multi_head_attention(shapes, mask, attributes):
    inputs = randoms(*shapes, *[None] * (5 - len(shapes)))
    inputs[4] = mask
    check("MultiHeadAttention", inputs, num_heads=2, **attributes)


@pytest.mark.parametrize(
    ("shape", "positions", "pairs", "attributes"),
    [
        ((2, 3, 16), [[0, 1, 2], [5, 3, 9]], 4, {}),
        ((2, 3, 16), [4], 4, {"interleaved": 1}),
        ((2, 3, 16), [4], 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
        ((2, 2, 3, 8), [[0, 1, 2], [5, 3, 9]], 4, {"scale": 1.0}),
    ],
)
def test_rotary_embedding(shape, positions, pairs, attributes):
    x, cosines, sines = randoms(shape, (10, pairs), (10, pairs))
    check("RotaryEmbedding", [x, np.array(positions), cosines, sines], fed=2, **attributes)


def grouped_inputs(rows, past, ends, *, packed=False, more=()):
    """Four heads of width 16 share two."""
    batch = len(ends)
    new = [(batch, rows, 128), None, None] if packed else [(batch, rows, width) for width in (64, 32, 32)]
    caches = [None if past is None else (batch, 2, past, 16)] * 2
    return [*randoms(*new, *caches), i32(ends) - 1, i32(max(ends)), *more]


ANGLES = randoms((40, 8), (40, 8))
STEPS = {
    "prompt": (20, 0, [20]),
    "prompt without a past": (5, None, [5, 5]),
    "next token": (1, 7, [8, 8]),
    "next token after padding": (1, 7, [8, 4]),
    "later prompt": (9, 7, [16]),
    "cache with room": (1, 12, [6, 9]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("more", "attributes"),
    [
        ([], {"scale": 0.3, "softcap": 2.0}),
        (ANGLES, {"do_rotary": 1, "local_window_size": 3}),
        (ANGLES, {"do_rotary": 1, "rotary_interleaved": 1, "smooth_softmax": 1}),
    ],
    ids=["capped", "windowed", "smooth"],
)
def test_group_query_attention(step, more, attributes):
    inputs = grouped_inputs(*STEPS[step], packed="softcap" not in attributes, more=more)
    check("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


@pytest.mark.parametrize("window", [-1, 2])
def test_group_query_attention_on_a_padded_prompt(window):
    inputs = grouped_inputs(6, 0, [6, 2], more=ANGLES)
    check("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, outputs=3, do_rotary=1, local_window_size=window)


@pytest.mark.parametrize("step", ["prompt without a past", "next token", "later prompt", "cache with room"])
def test_group_query_attention_with_positions_bias_and_sinks(step):
    rows, past, ends = STEPS[step]
    positions = np.random.default_rng(0).integers(20, size=(len(ends), rows))
    more = [*ANGLES, positions, *randoms((1, 4, rows, max(ends)), (4,))]
    inputs = grouped_inputs(rows, past, ends, more=more)
    check("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, outputs=3, do_rotary=1)


def test_group_query_attention_without_causality():
    check("GroupQueryAttention", grouped_inputs(5, 0, [5]), num_heads=4, kv_num_heads=2, outputs=3, causal=0)


@pytest.mark.parametrize("end", [0, 10])
def test_a_sequence_that_does_not_fit_its_cache_is_an_error(end):
    inputs = grouped_inputs(1, 7, [8, 8])
    inputs[5] = i32([7, end - 1])
    options = {"fed": 7, "outputs": 3, "num_heads": 4, "kv_num_heads": 2}
    model, feeds = node_model("GroupQueryAttention", inputs, 21, domain="com.microsoft", **options)
    assert_refused(lambda: isomorph.compile(model).run(feeds), "tested")


GROUPS = {"num_heads": 4, "kv_num_heads": 2}
HEADS = randoms((2, 1, 8), (2, 1, 8), (2, 1, 8))


def prompt(*more):
    return grouped_inputs(3, 0, [3], more=more)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "word"),
    [
        ("GroupQueryAttention", prompt(*[None] * 3, floats(1, 4, 3, 2)), GROUPS, "attention_bias"),
        ("GroupQueryAttention", prompt(), {**GROUPS, "causal": 0, "local_window_size": 2}, "local_window_size"),
        (
            "MultiHeadAttention",
            [*HEADS, *[None] * 3, *randoms(*[(2, 2, 3, 4)] * 2), i32([3])],
            {"num_heads": 2},
            "past_sequence_length",
        ),
        ("MultiHeadAttention", [*HEADS, floats(30)], {"num_heads": 2}, "bias"),
        ("MultiHeadAttention", [floats(2, 3, 2, 3, 4)], {"num_heads": 2}, "packed"),
        ("RotaryEmbedding", [floats(2, 3, 16), np.array([[2], [3]]), *ANGLES], {}, "position_ids"),
        ("RotaryEmbedding", [floats(2, 3, 16), [0], *ANGLES], {"num_heads": 2, "rotary_embedding_dim": 5}, "odd"),
    ],
)
def test_a_refusal_names_what_is_refused(op_type, inputs, attributes, word):
    model, feeds = node_model(op_type, inputs, 21, domain="com.microsoft", **attributes)
    assert_refused(lambda: interpret(model, feeds), "tested", word)


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "."},
        {"tokenexp": "x", "mark": 1},
        {"separators": [""]},
        {"separators": [" "], "mark": 1},
        {"separators": [" ", ", "]},
        {"separators": [" ", "^[bc]"]},
        {"separators": ["(?i)X", "A", ","], "mincharnum": 2},
    ],
    ids=str,
)
def test_tokenizer(attributes):
    texts = np.array([["ab c, d é", "a\nb  abc", ""]], object)
    check("Tokenizer", [texts], **{"mark": 0, "mincharnum": 1, "pad_value": "#", **attributes})
