"""The operators of com.microsoft that language models are made of give what ONNX Runtime gives."""

import numpy as np
import pytest

import isomorph
from graphs import assert_refused
from isomorph.testing import compile_logged, interpret
from nodes import assert_close, floats, node_model, onnxruntime_outputs
from oracle import assert_same
from test_onnx_contrib import ANGLES, GROUPS, STEPS, check, grouped_inputs, i32, randoms


def model_of(op_type, inputs, fed=99, **options):
    return node_model(op_type, inputs, 21, fed=fed, domain="com.microsoft", **options)


# Mixtures of experts

EXPERTS, WIDTH, INNER = 6, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {**SWIGLU, "swiglu_limit": 0.7, "activation_alpha": 1.702, "activation_beta": 1.0}


def mixture(tokens, factor, has_bias=True):
    first, second = (EXPERTS, INNER * factor), (EXPERTS, WIDTH)
    shapes = [(*first, WIDTH), first if has_bias else None, (*second, INNER), second if has_bias else None]
    weights = [None if x is None else x / 8 for x in randoms(*shapes)]
    return [floats(*tokens, WIDTH, seed=8), floats(np.prod(tokens), EXPERTS, seed=9), *weights]


@pytest.mark.parametrize(
    ("tokens", "attributes"),
    [
        ((1,), {}),
        ((2, 9), {"k": 2, "activation_type": "gelu", "normalize_routing_weights": 1}),
        ((5,), {"k": EXPERTS, "activation_type": "silu"}),
        ((5,), {"k": 3, "activation_type": "identity", "fed": 99}),
        ((1, 1), {"k": 2, **SWIGLU}),
        ((40,), {"k": 3, "normalize_routing_weights": 1, "symbolic": True, **CLAMPED}),
    ],
    ids=str,
)
def test_moe(tokens, attributes):
    inputs = mixture(tokens, 2 if "swiglu_fusion" in attributes else 1, has_bias=tokens != (5,))
    check("MoE", inputs, **{"fed": 2, **attributes})


def test_the_last_of_equal_experts_is_chosen():
    inputs = mixture((7,), 1)
    check("MoE", [inputs[0], np.round(inputs[1] / 2), *inputs[2:]], fed=2, k=2)


@pytest.mark.parametrize("activation", ["geglu", "relu2"])
def test_the_activations_that_onnx_runtime_has_only_on_gpus(activation):
    x, scores, first, _, second, _ = inputs = mixture((7,), 2 if activation == "geglu" else 1, has_bias=False)
    chosen = scores.argmax(1)
    sums = np.einsum("tcd,td->tc", first[chosen], x)
    if activation == "geglu":
        gates = sums[:, ::2]
        inner = gates / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gates + 0.044715 * gates**3))) * sums[:, 1::2]
    else:
        inner = np.maximum(sums, 0) ** 2
    model, feeds = model_of("MoE", inputs, 2, activation_type=activation, swiglu_fusion=1, normalize_routing_weights=1)
    assert_close(isomorph.compile(model).run(feeds).values(), [np.einsum("tcd,td->tc", second[chosen], inner)])


def test_gates_may_lie_before_what_they_gate():
    inputs = mixture((7,), 2)
    expected = onnxruntime_outputs(*model_of("MoE", inputs, k=2, **CLAMPED))
    inputs[2:4] = [np.concatenate([x[:, ::2], x[:, 1::2]], 1) for x in inputs[2:4]]
    model, feeds = model_of("MoE", inputs, 2, k=2, **{**CLAMPED, "swiglu_fusion": 2})
    assert_close(isomorph.compile(model).run(feeds).values(), expected)


def in_halves(inputs):
    return [x.astype(np.float16) if x is not None and x.dtype == np.float32 else x for x in inputs]


def packed_mixture(tokens, bits, block, has_zeros=False):
    rng, layers, zeros = np.random.default_rng(0), [], []
    for columns, depth, size in (2 * INNER, WIDTH, bits[0]), (WIDTH, INNER, bits[1]):
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        codes = rng.integers(256, size=(EXPERTS, columns, depth * size // 8), dtype=np.uint8)
        layers += [codes, (rng.random(shape, np.float32) + 1) / 2 ** (size + 2), floats(EXPERTS, columns) / 4]
        zeros.append(rng.integers(256, size=(*shape[:-1], -(-shape[-1] * size // 8)), dtype=np.uint8))
    return [*mixture(tokens, 2)[:2], *layers, None, None, None, *(zeros if has_zeros else [None, None])]


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 16), (8, 0), (2, 32)])
def test_qmoe(bits, block, has_zeros):
    inputs = packed_mixture((2, 9), (bits, bits), block, has_zeros)
    check("QMoE", inputs, fed=2, k=2, expert_weight_bits=bits, block_size=block or None, **CLAMPED)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4])
def test_qmoe_with_a_short_last_block(bits, has_zeros):
    rng, width, inner = np.random.default_rng(0), 160, 96
    layers, zeros = [], []
    for columns, depth in (2 * inner, width), (width, inner):
        blocks = -(-depth // 64)
        codes = rng.integers(256, size=(EXPERTS, columns, depth * bits // 8), dtype=np.uint8)
        layers += [codes, (rng.random((EXPERTS, columns, blocks), np.float32) + 1) / 2 ** (bits + 3), None]
        zeros.append(rng.integers(256, size=(EXPERTS, columns, -(-blocks * bits // 8)), dtype=np.uint8))
    inputs = [floats(9, width), floats(9, EXPERTS), *layers, *([None] * 3 + zeros) * has_zeros]
    check("QMoE", inputs, fed=2, k=2, expert_weight_bits=bits, block_size=64, **SWIGLU)


@pytest.mark.parametrize("normalizes", [0, 1])
def test_qmoe_of_three_bits(normalizes):
    inputs = in_halves(packed_mixture((9,), (3, 3), 32))
    options = {"expert_weight_bits": 3, "normalize_routing_weights": normalizes, "weights_prepacked": 0, **SWIGLU}
    model, feeds = model_of("QMoE", inputs, 2, k=2, block_size=32, **options)
    assert_same(list(isomorph.compile(model).run(feeds).values()), onnxruntime_outputs(model, feeds), 2**-8)


@pytest.mark.parametrize("bits", [2, 3])
def test_large_packed_experts_are_packed_ahead_of_time(bits):
    experts, size, block = 40, 1024, 16
    codes = np.zeros((experts, size, size * bits // 8), np.uint8)
    layer = [codes, np.ones((experts, size, size // block), np.float32), None]
    zeros = np.zeros((experts, size, size // 64), np.uint8) if bits == 2 else None
    inputs = [floats(1, size), floats(1, experts), *layer, *layer, None, None, None, zeros, zeros]
    model, _ = model_of("QMoE", inputs, 2, expert_weight_bits=bits, block_size=block)
    assert isomorph.compile(model).as_text().count("-bit blocks") == 2


def test_qmoe_with_layers_of_different_bits():
    inputs = packed_mixture((9,), (4, 8), 0)
    model, feeds = model_of("QMoE", inputs, 2, fc2_expert_weight_bits=8, **SWIGLU)
    # ONNX Runtime takes only one width.
    inputs[2] = np.stack([inputs[2] & 15, inputs[2] >> 4], -1).reshape(EXPERTS, -1, WIDTH) + 120
    expected = onnxruntime_outputs(*model_of("QMoE", inputs, 2, expert_weight_bits=8, **SWIGLU))
    assert_close(isomorph.compile(model).run(feeds).values(), expected)


@pytest.mark.parametrize(("bits", "level"), [(4, 4), (8, 0)])
def test_qmoe_with_rounded_activations(bits, level):
    inputs = packed_mixture((9,), (bits, bits), 32)
    # ONNX Runtime's sums saturate on some CPUs, so the reference is its exact product, with a scale for each column.
    for position in (3, 6):
        inputs[position] = inputs[position][..., :1].repeat(inputs[position].shape[2], 2)
    model, feeds = model_of("QMoE", inputs, 2, expert_weight_bits=bits, block_size=32, accuracy_level=level, **SWIGLU)
    inputs[3], inputs[6] = inputs[3][..., 0], inputs[6][..., 0]
    (expected,) = onnxruntime_outputs(*model_of("QMoE", inputs, 2, expert_weight_bits=bits, **SWIGLU))
    compiled = isomorph.compile(model)
    assert np.abs(compiled.run(feeds)["y0"] - expected).max() < 0.02 * np.abs(expected).max()
    assert compiled.as_text().count(f"{bits}-bit blocks") == compiled.as_text().count(" i32") == 2


@pytest.mark.parametrize("normalizes", [0, 1])
def test_qmoe_with_weights_of_its_router(normalizes):
    inputs = [*packed_mixture((5,), (4, 4), 0), None, np.abs(floats(5, EXPERTS)) * (np.arange(5) > 0)[:, None]]
    check("QMoE", inputs, fed=2, k=2, normalize_routing_weights=normalizes, **SWIGLU)


@pytest.mark.parametrize("op_type", ["MoE", "QMoE"])
def test_a_mixture_takes_any_count_of_tokens_and_reads_only_the_chosen_experts(op_type, tmp_path):
    inputs = mixture((30,), 2) if op_type == "MoE" else packed_mixture((30,), (4, 4), 16)
    inputs[1][:, 3] = -100
    model, feeds = model_of(
        op_type, inputs, 2, symbolic=True, k=2, block_size=16 if op_type == "QMoE" else None, **SWIGLU
    )
    (expected,) = onnxruntime_outputs(model, feeds)
    inputs[2 if op_type == "MoE" else 3][3] = np.nan if op_type == "MoE" else 3e38
    model, _ = model_of(op_type, inputs, 2, symbolic=True, k=2, **SWIGLU)
    isomorph.compile(model).save(tmp_path / "mixture.iso")
    runs = isomorph.load(tmp_path / "mixture.iso").run, isomorph.compile(model, opt_level=0).run
    for run in *runs, lambda feeds: interpret(model, feeds):
        for count in 0, 1, 2, 30:
            assert_close(run({name: x[:count] for name, x in feeds.items()}).values(), [expected[:count]])


@pytest.mark.parametrize("op_type", ["MoE", "QMoE"])
def test_a_mixture_gives_the_same_bits_on_any_number_of_threads(op_type):
    inputs = mixture((900,), 2) if op_type == "MoE" else packed_mixture((900,), (4, 4), 16)
    model, feeds = model_of(op_type, inputs, 2, symbolic=True, k=2, **SWIGLU)
    np.testing.assert_array_equal(*(isomorph.compile(model, threads=count).run(feeds)["y0"] for count in (1, 3)))


def test_the_experts_weights_are_packed_ahead_of_time():
    _, firings = compile_logged(model_of("MoE", mixture((30,), 2), 2, symbolic=True, k=2, **SWIGLU)[0])
    names = [name for name, _ in firings()]
    assert "product" in names
    assert "product-pack-at-run-time" not in names


def test_qmoe_of_halves():
    inputs = in_halves(packed_mixture((9,), (4, 4), 16))
    model, feeds = model_of("QMoE", inputs, 2, k=2, block_size=16, **SWIGLU)
    assert_same(list(isomorph.compile(model).run(feeds).values()), onnxruntime_outputs(model, feeds), 2**-8)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"n_group": 4, "topk_group": 2}, {"n_group": 3, "group_topk": 9, "router_sentinel": -50.0}],
    ids=str,
)
def test_the_router_of_groups(attributes):
    check("MoEGroupRouter", randoms((2, 5, 12), (12,)), top_k=3, symbolic=True, **attributes)


@pytest.mark.parametrize("shapes", [[(5, 12), (12,)], [(5, 256), (12,), (12, 256)]], ids=str)
def test_the_router_gives_all_scores(shapes):
    model, feeds = model_of("MoEGroupRouter", [x / 4 for x in randoms(*shapes)], 1, top_k=3, outputs=3)
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    assert_close(isomorph.compile(model).run(feeds).values(), onnxruntime_outputs(model, feeds))


def test_the_router_keeps_the_logit_of_an_unlikely_expert():
    model, feeds = model_of("MoEGroupRouter", [np.float32([[-21, -30]]), np.zeros(2, np.float32)], top_k=1)
    assert_close(isomorph.compile(model).run(feeds).values(), [np.float32([[-21, -10000]])])


# Convolutions with a state


@pytest.mark.parametrize(
    ("shapes", "attributes"),
    [
        ([(2, 20, 7), (20, 1, 4)], {}),
        ([(2, 20, 1), (20, 1, 3), (20,), (2, 20, 2)], {"activation": "silu", "ndim": 1}),
        ([(1, 5, 2), (5, 1, 3), None, (1, 5, 4)], {"dilation": 2, "activation": "swish"}),
        ([(2, 5, 3), (5, 1, 1), (5,)], {}),
        ([(2, 4, 2, 3), (6, 1, 3), (6,), (2, 2, 2, 3)], {"channels_last": 1}),
    ],
    ids=str,
)
@pytest.mark.parametrize("inputs", [{"fed": 1}, {"fed": 4, "symbolic": True}], ids=["stored", "fed"])
def test_causal_convolution(shapes, attributes, inputs):
    check("CausalConvWithState", randoms(*shapes), outputs=2, **inputs, **attributes)


@pytest.mark.parametrize(
    ("taps", "attributes"),
    [(4, {}), (1, {"activation": "silu"}), (3, {"dilation": 2, "state_update_capacity": 3, "symbolic": True})],
    ids=str,
)
def test_ragged_causal_convolution(taps, attributes):
    x, weights, bias, state = randoms(
        (9, 10), (10, 1, taps), (10,), (3, 10, (taps - 1) * attributes.get("dilation", 1))
    )
    counts = [i32([2, 3, 9])] * ("state_update_capacity" in attributes)
    inputs = [x, weights, i32([0, 3, 4, 9]), None if taps == 4 else bias, state, *counts]
    check("VarlenCausalConvWithState", inputs, outputs=2 + len(counts), **attributes)


# Linear attention

RULES = ["linear", "gated", "delta", "gated_delta"]


def gates(rule, decay, rates):
    return [
        -np.abs(floats(*decay)) if "gated" in rule else None,
        np.abs(floats(*rates)) / 2 if "delta" in rule else None,
    ]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("heads", "tokens", "widths", "per_key"),
    [
        ((2, 2, 2), 5, (8, 32), False),
        ((4, 1, 2), 3, (5, 43), True),
        ((2, 2, 4), 1, (16, 8), False),
        ((1, 1, 1), 2, (260, 33), True),
    ],
    ids=str,
)
def test_linear_attention(rule, heads, tokens, widths, per_key):
    depth, width = widths
    shapes = [(2, tokens, heads[0] * depth), (2, tokens, heads[1] * depth), (2, tokens, heads[2] * width)]
    inputs = [x / depth**0.5 for x in randoms(*shapes, (2, heads[2], depth, width))]
    inputs += gates(rule, (2, tokens, heads[2] * depth**per_key), (2, tokens, 1 if per_key else heads[2]))
    options = {"symbolic": True, "scale": 0.5} if per_key else {}
    inputs[3] = None if tokens == 5 else inputs[3]
    check(
        "LinearAttention", inputs, outputs=2, q_num_heads=heads[0], kv_num_heads=heads[2], update_rule=rule, **options
    )


def test_linear_attention_gives_the_same_bits_however_it_is_divided():
    inputs = [*(x / 8 for x in randoms(*[(1, 20, 128)] * 3, (1, 2, 64, 64))), *gates("gated_delta", *[(1, 20, 2)] * 2)]
    model, feeds = model_of("LinearAttention", inputs, outputs=2, symbolic=True, q_num_heads=2, kv_num_heads=2)
    whole, stepwise = isomorph.compile(model, threads=2).run(feeds), isomorph.compile(model, threads=1)
    state = stepwise.state({"x3": "y1"})
    for start, end in (0, 7), (7, 7), (7, 8), (8, 20):
        step = {name: x if name == "x3" else x[:, start:end] for name, x in feeds.items() if name != "x3" or start == 0}
        np.testing.assert_array_equal(stepwise.run(step, state=state)["y0"], whole["y0"][:, start:end])
    np.testing.assert_array_equal(state["x3"], whole["y1"])


def delta_inputs(tokens, rule="gated_delta", per_key=False, bounds=None):
    """Two heads of width 8 serve four of width 12, in two sequences."""
    rows = [x / 3 for x in randoms((*tokens, 2, 8), (*tokens, 2, 8), (*tokens, 4, 12))]
    return [*rows, bounds, *gates(rule, (*tokens, 4, *[8] * per_key), (*tokens, 4)), floats(2, 4, 12, 8)]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("tokens", "bounds"), [((6,), None), ((2, 3), None), ((7,), i32([0, 2, 7]))], ids=str)
def test_gated_delta_net(rule, tokens, bounds):
    inputs = delta_inputs(tokens, rule, len(tokens) == 2, bounds)
    check("GatedDeltaNet", inputs if bounds is None else inputs[:6], outputs=2, update_rule=rule)


@pytest.mark.parametrize("activation", ["none", "softplus", "sigmoid"])
@pytest.mark.parametrize(("per_key", "bias"), [(False, (4,)), (True, (4,)), (True, (4, 8)), (True, (32,))], ids=str)
def test_gated_delta_net_with_its_activations(activation, per_key, bias):
    inputs = [*delta_inputs((6,), per_key=per_key), *randoms((4,), bias) * (activation != "none")]
    inputs[0][0] *= 1e-5
    inputs[1][1] = 0
    options = {"beta_activation": "sigmoid", "qk_l2_norm": 1, "gate_lower_bound": -3.0, "scale": 0.4}
    check("GatedDeltaNet", inputs, outputs=2, symbolic=True, gate_activation=activation, **options)


@pytest.mark.parametrize("tokens", [(6,), (2, 3)], ids=str)
def test_gated_delta_net_with_packed_inputs(tokens):
    inputs = delta_inputs(tokens)
    packed = np.concatenate([x.reshape(*tokens, -1) for x in inputs[:3]], -1)
    check("GatedDeltaNet", [packed, None, None, *inputs[3:]], outputs=2)


@pytest.mark.parametrize(
    ("rule", "per_key", "is_active"), [("gated_delta", True, 1), ("linear", False, 1), ("gated", False, 0)]
)
def test_gated_delta_net_captures_its_steps(rule, per_key, is_active):
    inputs = [*delta_inputs((7,), rule, per_key, i32([0, 2, 7])), None, None, i32([2, 5]), i32([is_active])]
    check("GatedDeltaNet", inputs, outputs=3, update_rule=rule, state_update_capacity=2)


@pytest.mark.parametrize("outputs", [1, 2])
def test_linear_attention_gate(outputs):
    inputs = randoms((2, 3, 5), (5,), (5,), (2, 3, 5))[: 2 + outputs]
    check("LinearAttentionGate", [inputs[0] * 20, *inputs[1:]], outputs=outputs)


@pytest.mark.parametrize("attributes", [{}, {"activation": "sigmoid", "epsilon": 0.1, "symbolic": True}], ids=str)
def test_gated_rms_norm(attributes):
    check("GatedRMSNorm", randoms((2, 3, 24), (8,), (2, 3, 24)), **attributes)


# Positions


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 32), {"num_heads": 2, "mrope_section": [2, 3, 3]}),
        ((2, 3, 32), {"num_heads": 2, "mrope_section": [5, 2, 1], "mrope_layout": 1, "interleaved": 1}),
        ((2, 2, 3, 16), {"mrope_section": [1, 4, 3], "mrope_layout": 1, "scale": 0.5, "is_packed_batching": 1}),
        ((2, 3, 40), {"num_heads": 2, "rotary_embedding_dim": 16, "mrope_section": [3, 0, 5]}),
    ],
    ids=str,
)
def test_multimodal_rotary_embedding(shape, attributes):
    positions = np.random.default_rng(0).integers(40, size=(3, 2, 3))
    check("MRotaryEmbedding", [floats(*shape), positions, *ANGLES], fed=2, **attributes)


def test_rotary_embedding_of_a_packed_batch():
    positions = np.arange(50)[None] % 20
    check("RotaryEmbedding", [floats(1, 50, 32), positions, *ANGLES], fed=2, is_packed_batching=1)


# Caches of keys and values

WINDOW = 4
SLIDING = {**GROUPS, "outputs": 3, "local_window_size": WINDOW, "sliding_window_cache": 1, "do_rotary": 1}


def resident(outputs, ends, capacity):
    """The result, and the rows of a sliding cache that are specified."""
    stride = capacity - WINDOW + 1
    counts = [end - stride * -(-max(end - capacity, 0) // stride) for end in ends]
    return [outputs[0], *(cache[i, :, :count] for cache in outputs[1:] for i, count in enumerate(counts))]


@pytest.mark.parametrize("capacity", [4, 7])
def test_a_sliding_cache(capacity):
    def case(rows, ends):
        more = [*ANGLES, None, floats(1, 4, rows, max(ends))]
        return model_of(
            "GroupQueryAttention", grouped_inputs(rows, capacity, ends, more=more), symbolic=True, **SLIDING
        )

    compiled = isomorph.compile(case(1, [1])[0])
    for rows, ends in [(3, [3]), (12, [12, 12]), (9, [22]), (2, [8]), *((1, [end, 5]) for end in range(2, 14))]:
        model, feeds = case(rows, ends)
        ours, theirs = list(compiled.run(feeds).values()), onnxruntime_outputs(model, feeds)
        assert ours[1].shape == theirs[1].shape
        assert_close(resident(ours, ends, capacity), resident(theirs, ends, capacity))


def test_a_sliding_cache_of_a_state_grows_in_place_up_to_the_window():
    inputs = grouped_inputs(12, 0, [12], more=ANGLES)
    (expected, *_) = onnxruntime_outputs(
        *model_of("GroupQueryAttention", inputs, **{**SLIDING, "sliding_window_cache": 0})
    )
    model = isomorph.compile(model_of("GroupQueryAttention", inputs, 7, symbolic=True, **SLIDING)[0])
    state = model.state({"x3": "y1", "x4": "y2"})
    for start, end in (0, 2), (2, 3), (3, 4), (4, 5), (5, 11), (11, 12):
        feeds = {f"x{i}": inputs[i][:, start:end] for i in range(3)} | {"x5": i32([end - 1]), "x6": i32(end)}
        past = {"x3": inputs[3], "x4": inputs[4]} if start == 0 else {}
        assert_close(model.run(feeds | past, state=state).values(), [expected[:, start:end]])
        assert state["x3"].shape[2] == min(end, WINDOW)
    assert model.as_text().count("append in place") == 2


@pytest.mark.parametrize(("capacity", "slides"), [(16, 0), (5, 1)])
def test_chunks_of_queries_with_padding(capacity, slides):
    ends, counts = [9, 3, 6], [4, 3, 0]
    inputs = grouped_inputs(4, capacity, ends, more=[*(table[:9] for table in ANGLES), *[None] * 7, i32(counts)])

    def specified(outputs):
        return [*(outputs[0][i, :count] for i, count in enumerate(counts)), *resident(outputs, ends, capacity)[1:]]

    check("GroupQueryAttention", inputs, specified, **{**SLIDING, "sliding_window_cache": slides})


def test_queries_and_keys_are_normalized():
    inputs, scales = grouped_inputs(*STEPS["later prompt"], more=ANGLES), randoms((16,), (16,))
    options = {**GROUPS, "outputs": 3, "do_rotary": 1}
    model, feeds = model_of("GroupQueryAttention", [*inputs, *[None] * 5, *scales], k_norm_epsilon=0.5, **options)
    for i, epsilon in enumerate([1e-6, 0.5]):  # ONNX Runtime does this only on GPUs.
        heads = inputs[i].reshape(-1, 16)
        inputs[i] = (heads / np.sqrt((heads**2).mean(1, keepdims=True) + epsilon) * scales[i]).reshape(inputs[i].shape)
    expected = onnxruntime_outputs(*model_of("GroupQueryAttention", inputs, **options))
    assert_close(isomorph.compile(model).run(feeds).values(), expected)


@pytest.mark.parametrize("step", ["prompt", "next token"])
@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(("mode", "shape"), [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))])
def test_a_quantised_cache(step, bits, mode, shape):
    scales = [(np.abs(x) + 2) / 2**bits for x in randoms(shape, shape)]
    inputs, rng = grouped_inputs(*STEPS[step], more=[*[None] * 5, *scales]), np.random.default_rng(0)
    for i in 3, 4:
        inputs[i] = rng.integers(256, size=(*inputs[i].shape[:3], 2 * bits)).astype(np.int8 if bits == 8 else np.uint8)
    check(
        "GroupQueryAttention",
        inputs,
        outputs=3,
        k_quant_type=mode,
        v_quant_type=mode,
        kv_cache_bit_width=bits,
        **GROUPS,
    )


def assert_agrees_on_scores(model, feeds):
    """ONNX Runtime must be told the type of that output, which is the last."""
    model.graph.output[-1].type.tensor_type.elem_type = model.graph.input[0].type.tensor_type.elem_type
    assert_close(isomorph.compile(model).run(feeds).values(), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize(
    ("step", "attributes"),
    [
        ((6, 0, [6, 2]), {"softcap": 2.0}),
        (STEPS["later prompt"], {"local_window_size": 3, "smooth_softmax": 1}),
        (STEPS["cache with room"], {}),
    ],
    ids=str,
)
def test_group_query_attention_gives_its_scores(stage, step, attributes):
    bias, sinks = randoms((1, 4, step[0], max(step[2])), None if attributes else (4,))
    inputs = grouped_inputs(*step, more=[*ANGLES, None, bias, sinks])
    options = {**GROUPS, **attributes, "outputs": 4, "do_rotary": 1, "qk_output": stage}
    assert_agrees_on_scores(*model_of("GroupQueryAttention", inputs, symbolic=stage == 1, **options))


def borrowing(rows, past, ends):
    inputs = grouped_inputs(rows, past, ends, more=ANGLES)
    return [inputs[0], inputs[1][:, :0], inputs[2][:, :0], *inputs[3:]]


BORROWED = [(1, 9, [9, 4]), (3, 8, [8]), (3, 12, [8]), (5, 5, [5, 2])]


@pytest.mark.parametrize("step", BORROWED, ids=str)
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_layer_may_borrow_the_cache_of_another(step, outputs):
    check("GroupQueryAttention", borrowing(*step), outputs=outputs, do_rotary=1, local_window_size=3, **GROUPS)


def test_one_compile_serves_calls_with_and_without_new_keys():
    def case(inputs):
        return model_of("GroupQueryAttention", inputs, 7, symbolic=True, outputs=3, do_rotary=1, **GROUPS)

    calls = [grouped_inputs(3, 5, [8], more=ANGLES), *(borrowing(*step) for step in BORROWED)]
    compiled = isomorph.compile(case(calls[0])[0])
    for model, feeds in map(case, calls):
        assert_close(compiled.run(feeds).values(), onnxruntime_outputs(model, feeds))
    assert_refused(lambda: compiled.run(case(borrowing(3, 5, [8]))[1]), "tested", "0 new keys for 3 queries")


ORIGINS = np.random.default_rng(0).integers(2, size=(2, 2, 7), dtype=np.int32)


@pytest.mark.parametrize("origins", [None, ORIGINS], ids=["plain", "beams"])
@pytest.mark.parametrize(("rows", "filled"), [(1, 0), (1, 3), (1, 6), (3, 0), (2, 4)])
def test_multi_head_attention_with_shared_buffers(rows, filled, origins):
    inputs = randoms(*[(4, rows, 8)] * 3, (24,), None, (1, 2, rows, filled + rows), *[(4, 2, 7, 4)] * 2)
    check(
        "MultiHeadAttention", [*inputs, i32([filled]), origins], outputs=3, num_heads=2, unidirectional=1, symbolic=True
    )


@pytest.mark.parametrize("attributes", [{}, {"unidirectional": 1}], ids=str)
def test_multi_head_attention_gives_its_scores(attributes):
    inputs = randoms(*[(2, 3, 8)] * 3, None, None, (1, 2, 3, 5), *[(2, 2, 2, 4)] * 2)
    assert_agrees_on_scores(*model_of("MultiHeadAttention", inputs, outputs=4, num_heads=2, **attributes))


@pytest.mark.parametrize("has_beams", [False, True])
def test_decoder_self_attention(has_beams):
    new, caches = randoms(*[(4, 1, 8)] * 3), randoms((1, 2, 1, 4), *[(4, 2, 7, 4)] * 2)
    mask = i32([[1, 1, 1, 1], [0, 1, 1, 1]] * 2)
    inputs = [*new, mask, *caches, i32([3]), *([i32([2]), ORIGINS] if has_beams else [None, None]), floats(24)]
    check("DecoderMaskedMultiHeadAttention", inputs, outputs=3, num_heads=2, past_present_share_buffer=1)


def test_decoder_cross_attention():
    inputs = randoms((2, 1, 8), *[(2, 2, 5, 4)] * 2, *[None] * 7, (24,))
    model, feeds = model_of("DecoderMaskedMultiHeadAttention", inputs, outputs=4, num_heads=2, output_qk=1)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    assert_agrees_on_scores(model, feeds)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "word"),
    [
        ("MoE", mixture((2,), 1), {"k": 7}, "6 experts"),
        ("MoE", mixture((2,), 1), {"use_sparse_mixer": 1}, "use_sparse_mixer"),
        ("MoE", mixture((2,), 1), SWIGLU, "weights"),
        ("QMoE", packed_mixture((2,), (4, 4), 16), {"block_size": 32, **SWIGLU}, "block_size"),
        ("MoEGroupRouter", randoms((2, 12), (12,)), {"top_k": 4, "n_group": 4}, "groups"),
        ("GatedDeltaNet", delta_inputs((7,), bounds=i32([0, 9, 7])), {}, "cumulative"),
        ("GatedDeltaNet", delta_inputs((7,)), {}, "7 tokens"),
        ("GatedDeltaNet", delta_inputs((6,)), {"update_rule": "linear"}, "decay"),
        ("GatedRMSNorm", randoms((2, 7), (3,), (2, 7)), {}, "groups of 3"),
        ("CausalConvWithState", randoms((1, 2, 3), (2, 1, 2)), {"state_window": 2}, "state_window"),
        ("GroupQueryAttention", grouped_inputs(1, 2, [9], more=ANGLES), SLIDING, "tested"),
    ],
)
def test_a_refusal_names_its_cause(op_type, inputs, attributes, word):
    model, feeds = model_of(op_type, inputs, **attributes)
    assert_refused(lambda: interpret(model, feeds), "tested", word)
