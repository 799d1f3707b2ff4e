"""The operators of com.microsoft for language models' tokens, streams and packed weights, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

import isomorph
from contrib import assert_fails, check, i32, integers, model_of, run
from nodes import assert_close, floats, i64, onnxruntime_outputs


def randoms(*shapes, dtype=np.float32):
    return [None if shape is None else floats(*shape, seed=seed).astype(dtype) for seed, shape in enumerate(shapes)]


STREAMS = [
    ("BranchwiseRMSNorm", [(2, 3, 4, 5)], {}),
    ("BranchwiseRMSNorm", [(2, 4, 5), (4, 5)], {"epsilon": 0.1}),
    ("BranchwiseRMSNorm", [(2, 20), (20,)], {"num_branches": 4}),
    ("BranchwiseRMSNorm", [(0, 20), (5,)], {"num_branches": 4}),
    ("HyperConnectionPreMix", [(2, 4, 5), (2, 4)], {"reduction_scale": 0.25}),
    ("HyperConnectionPreMix", [(2, 4, 5), (2, 4, 1)], {}),
    ("HyperConnectionPreMix", [(2, 20), (2, 4, 5)], {"num_branches": 4}),
    ("HyperConnectionPreMix", [(2, 20), (2, 20)], {"num_branches": 4}),
    ("HyperConnectionPostMix", [(2, 4, 5), (2, 5), (2, 4), (2, 4, 4)], {}),
    ("HyperConnectionPostMix", [(2, 3, 20), (2, 3, 5), (2, 3, 4, 5)], {"num_branches": 4}),
    ("ScaledSiLU", [(3, 9)], {"alpha": 0.3}),
    ("ScaledSiLU", [(3, 9), ()], {"alpha": 0.3}),
    ("GatedAdd", [(2, 3, 9), (2, 3, 9), (2, 3, 1)], {}),
    ("EngramGate", [(2, 3, 4, 5), (2, 3, 4, 5), (2, 3, 5), (4, 5), (4, 5)], {}),
    ("EngramGate", [(2, 3, 4, 5), (2, 3, 4, 5), (2, 3, 5), (4, 5), (4, 5), (4, 5)], {"outputs": 2, "epsilon": 0.1}),
]


@pytest.mark.parametrize(("op_type", "shapes", "options"), STREAMS)
def test_streams_and_gates(op_type, shapes, options):
    check(op_type, randoms(*shapes), **options)


@pytest.mark.parametrize(("op_type", "shapes", "options"), {case[0]: case for case in STREAMS}.values())
def test_streams_and_gates_of_halves(op_type, shapes, options):
    inputs = randoms(*shapes, dtype=np.float16)
    expected = onnxruntime_outputs(*model_of(op_type, inputs, **options))
    for output, wanted in zip(run(op_type, inputs, **options), expected, strict=True):
        np.testing.assert_allclose(output, wanted, rtol=2**-10, strict=True)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_ngram_repeat_block(size):
    calls = [[integers(0, 3, 4, length), floats(4, 5)] for length in (12, 2, 1, 0)]
    check("NGramRepeatBlock", *calls, ngram_size=size)


@pytest.mark.parametrize("attributes", [{}, {"min_ngram_size": 2, "max_ngram_size": 5}])
def test_bifurcation_detector(attributes):
    def call(seed):
        source, start = integers(0, 4, 9, seed=seed), seed % 10
        predicted = np.append(source[start:], 1)
        predicted[seed % 7 :] += seed % 3
        return [source, integers(0, 4, seed % 4, seed=seed + 1), i64(start), predicted]

    calls = [call(seed) for seed in range(40)]
    check("BifurcationDetector", *calls, outputs=2, **attributes)
    check("BifurcationDetector", *(inputs[:3] for inputs in calls), outputs=2, **attributes)


HASHING = {"max_ngram_size": 4, "n_head_per_ngram": 2, "pad_id": 9}


def hash_tables(dtype):
    return [integers(0, np.iinfo(dtype).max, 5, dtype=dtype), dtype([101, 103, 7, 1, 99991, 13])]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("given", "resets"), [((), 0), ((0, 1), 1), ((2,), 0), ((0, 2), 1), ((3,), 0), (range(4), 1)])
def test_ngram_hash_mapping(dtype, given, resets):
    def call(length):
        segments = integers(0, 4, 3, length, dtype=np.int32, seed=2) // 3
        more = [integers(0, 5, 3, 3, dtype=dtype, seed=1), np.arange(6, dtype=dtype) * 50, dtype(2), segments]
        ids = integers(0, 5, 3, length, dtype=dtype)
        return [ids, *hash_tables(dtype), *(x if i in given else None for i, x in enumerate(more))]

    check("NGramHashMapping", *map(call, (9, 1, 0)), outputs=2, reset_on_eos=resets, **HASHING)


@pytest.mark.parametrize(("given", "outputs"), [((), 2), ((3,), 3), (range(6), 4)])
def test_varlen_ngram_hash_mapping(given, outputs):
    def call(*bounds):
        tokens, count = bounds[-1], len(bounds) - 1
        segments = [integers(0, 4, *shape, dtype=np.int32, seed=2) // 3 for shape in [(tokens,), (count, 3)]]
        more = [integers(0, 5, count, 3), np.arange(6) * 50, np.int64(2), *segments, i32(2, 8, -1, 9)[:count]]
        optional = (x if i in given else None for i, x in enumerate(more))
        return [integers(0, 5, tokens, seed=3), *hash_tables(np.int64), i32(*bounds), *optional]

    attributes = HASHING | {"reset_on_eos": 1, "state_update_capacity": 4 * (5 in given)}
    check("VarlenNGramHashMapping", call(0, 7, 8, 10, 21), call(0, 1), outputs=outputs, **attributes)


def test_hashing_refuses_bad_bounds_and_sizes():
    multipliers, sizes = hash_tables(np.int64)
    assert_fails("VarlenNGramHashMapping", [i64(1, 2), multipliers, sizes, i32(0, 2, 2)], "rise strictly", **HASHING)
    assert_fails("NGramHashMapping", [i64(1, 2)[None], multipliers, sizes - 1], "size of 0", **HASHING)


@pytest.mark.parametrize(
    ("packed_type", "elements", "size"),
    [
        *[(0, 1, 4), (1, 1, 2), (30, 1, 2), (2, 32, 18), (6, 32, 22), (8, 32, 34), (20, 32, 18), (42, 64, 18)],
        *[(13, 256, 176), (14, 256, 210), (23, 256, 136)],
    ],
)
def test_gather_packed(packed_type, elements, size):
    # Without that bit, every float among the bytes is finite.
    table = integers(0, 256, 5, 2 * size, dtype=np.uint8) & 0xBF
    calls = [[table, indices] for indices in (i64([4, 1, -1], [5, 2, 2]), np.zeros((0, 2), np.int64))]
    check("GatherPacked", *calls, K=2 * elements, packed_type=packed_type, output_dtype=TensorProto.FLOAT)


@pytest.mark.parametrize(("kind", "fed"), [(0, 1), (1, 1), (2, 1), (1, 3)])
def test_matmul_fp_q4(kind, fed):
    """ONNX Runtime runs it only with AVX-512, so this packs a known matrix."""
    depth, columns, block = 100, 5, 64 if kind == 2 else 32
    blocks = (columns, -(-depth // block))
    codes, scales = integers(0, 16, *blocks, block, dtype=np.uint8), floats(*blocks, 1)
    zeros = integers(0, 16, *blocks, 1, dtype=np.uint8) if kind == 1 else 8
    runs = codes.reshape(*blocks, -1, 2, 16)
    data = (runs[..., 0, :] | runs[..., 1, :] << 4).reshape(*blocks, -1)
    packed = np.concatenate([scales.view(np.uint8), *[zeros] * (kind == 1), data], -1).ravel()
    x = floats(2, 3, depth) / 16
    weights = ((codes.astype(np.float32) - zeros) * scales).reshape(columns, -1)[:, :depth]
    assert_close(run("MatMulFpQ4", [x, packed, i64(depth, columns)], fed=fed, blk_quant_type=kind), [x @ weights.T])


@pytest.mark.parametrize(
    ("direction", "has_all", "attributes"),
    [
        ("forward", False, {}),
        ("reverse", True, {"clip": 0.7}),
        ("bidirectional", True, {"input_forget": 1}),
        ("bidirectional", False, {"activations": ["Sigmoid", "Softsign", "Tanh"] * 2}),
    ],
)
def test_attn_lstm(direction, has_all, attributes):
    ways, hidden, drawn = 1 + (direction == "bidirectional"), 3, 2 if has_all else 6
    x, weights, recurrence, bias, first, cell, peepholes, *attention, memory, output = randoms(
        *[(4, 2, 5), (ways, 4 * hidden, 5 + drawn), (ways, 4 * hidden, hidden), (ways, 8 * hidden)],
        *[(ways, 2, hidden), (ways, 2, hidden), (ways, 3 * hidden)],
        *[(ways, hidden, 7), (ways, 6, 7), (ways, 7), (2, 8, 6), (ways, hidden + 6, drawn)],
    )
    optional = [bias, i32(4, 2), first, cell, peepholes] if has_all else [None] * 5
    inputs = [x, weights / 2, recurrence, *optional, *attention, memory, *[i32(3, 8), output] * has_all]
    check("AttnLSTM", inputs, outputs=3, hidden_size=hidden, direction=direction, **attributes)


def outputs_with_shared_caches(model, feeds):
    """ONNX Runtime runs SparseAttention only with each cache bound as both past and present."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(
    ("is_packed", "attributes"),
    [(False, {"scale": 0.1}), (True, {"do_rotary": 1}), (False, {"do_rotary": 1, "rotary_interleaved": 1})],
)
def test_sparse_attention(is_packed, attributes):
    layouts = i32([0, 1, 3, 5, 8], [0, 1, 2, 5, 7]), i32([0, 0, 1, 1, 2, 1, 2, 3], [0, 1, 0, 1, 2, 0, 3, 0])
    options = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, **attributes}
    compiled = None
    for rows, lengths in [(55, [55, 55]), (1, [60, 33])]:
        *new, keys, values, cosines, sines = randoms(
            *[(2, rows, 64), (2, rows, 32), (2, rows, 32)], *[(2, 2, 64, 16)] * 2, *[(64, 8)] * 2
        )
        new = [np.concatenate(new, 2), None, None] if is_packed else new
        inputs = [*new, keys, values, *layouts, i32(max(lengths)), i32(*lengths), cosines / 2, sines / 2]
        model, feeds = model_of("SparseAttention", inputs, **options)
        compiled = compiled or isomorph.compile(model)
        outputs = compiled.run(feeds).values()
        # One sequence at a time, as ONNX Runtime mixes up those of a batch whose lengths differ.
        for i, length in enumerate(lengths):
            own = {name: x[i : i + 1] if x.ndim > 2 else x for name, x in feeds.items()}
            own |= {"x7": i32(length), "x8": i32(length)}
            assert_close([x[i : i + 1] for x in outputs], outputs_with_shared_caches(model, own))
