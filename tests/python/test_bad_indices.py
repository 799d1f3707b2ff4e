"""An index that is out of range is an error, and never clamped, wrapped round or passed over."""

import ml_dtypes
import numpy as np
import pytest

import isomorph
from graphs import assert_refused
from isomorph.testing import interpret
from nodes import floats, i64, node_model

INDEX = "the place of the index"
MICROSOFT = {"opset": 21, "domain": "com.microsoft"}
HEADS = {"num_heads": 2, "kv_num_heads": 2, "outputs": 3, **MICROSOFT}
BLOCKS = {"block_size": 16, **MICROSOFT}
CASES = {
    # The operator, its inputs and options, an index that is in range, and those just outside.
    "blocks": ("GatherBlockQuantized", [np.ones((3, 8), np.uint8), INDEX, floats(3, 1)], BLOCKS, i64(-3), [-4, 3]),
    "blocks-along-their-axis": (
        "GatherBlockQuantized",
        [np.ones((2, 32), ml_dtypes.int4), INDEX, floats(2, 2)],
        {"gather_axis": 1, **BLOCKS},
        np.int32([31, 0]),
        [-33, 32],
    ),
    "features": (
        "ArrayFeatureExtractor",
        [floats(2, 4), INDEX],
        {"opset": 21, "domain": "ai.onnx.ml"},
        i64(3),
        [-1, 4],
    ),
    "rotary": (
        "RotaryEmbedding",
        [floats(1, 1, 1, 4), floats(5, 2), floats(5, 2), INDEX],
        {"opset": 23},
        i64(4)[None],
        [-1, 5],
    ),
    "groups": ("GroupedMatMul", [floats(1, 4), floats(3, 4, 2), INDEX], {"opset": 29}, i64(2)[None], [-1, 3]),
    "unpadded-keys": (
        "Attention",
        [*[floats(1, 1, 3, 4)] * 3, None, None, None, INDEX],
        {"opset": 24},
        i64(3),
        [-1, 4],
    ),
    "ring": (
        "TensorScatter",
        [floats(1, 4, 2), floats(1, 1, 2), INDEX],
        {"opset": 24, "mode": "circular"},
        i64(9),
        [-1],
    ),
    "first-prompt": (
        "GroupQueryAttention",
        [*[floats(1, 3, 16)] * 3, None, None, INDEX, np.int32(3)],
        HEADS,
        np.int32([2]),
        [-1, 3],
    ),
    "mask-ends": (
        "Attention",
        [floats(1, 3, 4), floats(4, 12), floats(12), INDEX],
        {"num_heads": 1, **MICROSOFT},
        np.int32([3]),
        [-1],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_index_out_of_range_is_an_error(name):
    op_type, inputs, options, good, outside = CASES[name]
    place = [value is INDEX for value in inputs].index(True)

    def model_for(index, fed):
        return node_model(op_type, [index if value is INDEX else value for value in inputs], fed=fed, **options)

    source, feeds = model_for(good, len(inputs))
    compiled = [isomorph.compile(source, opt_level=level).run for level in (0, 3)]
    for run in (*compiled, lambda feeds: interpret(source, feeds)):
        assert all(np.isfinite(output).all() for output in run(feeds).values())
        for index in outside:
            wrong = feeds | {f"x{place}": np.full_like(good, index)}
            assert_refused(lambda run=run, wrong=wrong: run(wrong), "out of range", '"tested"')
    for index in outside:
        fixed, rest = model_for(np.full_like(good, index), 1)
        assert_refused(lambda fixed=fixed, rest=rest: isomorph.compile(fixed).run(rest), "out of range", '"tested"')


MANY = 40_000
REPORTED = {
    # The operator, its inputs and options, the shape of the indices, the least that is allowed, and the limit.
    "Gather": ("Gather", [floats(77, 3), INDEX], {}, [MANY], -77, 77),
    "GatherElements": ("GatherElements", [floats(77), INDEX], {}, [MANY + 3], -77, 77),
    "GatherND": ("GatherND", [floats(77, 77), INDEX], {}, [MANY, 2], -77, 77),
    "ScatterElements": ("ScatterElements", [floats(77), INDEX, floats(MANY)], {}, [MANY], -77, 77),
    "ScatterND": ("ScatterND", [floats(77, 2), INDEX, floats(MANY, 2)], {}, [MANY, 1], -77, 77),
    "MaxUnpool": ("MaxUnpool", [floats(1, 1, 20), INDEX], {"kernel_shape": [2], "strides": [2]}, [1, 1, 20], 0, 40),
    "blocks": ("GatherBlockQuantized", [np.ones((77, 8), np.uint8), INDEX, floats(77, 1)], BLOCKS, [50], -77, 77),
    "rotary": ("RotaryEmbedding", [floats(1, 1, 9, 4), *[floats(77, 2)] * 2, INDEX], {"opset": 23}, [1, 9], 0, 77),
    "lengths": ("ReverseSequence", [floats(76, 21), INDEX], {}, [21], 0, 77),
}


@pytest.mark.parametrize("name", REPORTED)
def test_the_first_bad_index_is_reported_with_its_limit(name):
    op_type, inputs, options, shape, least, limit = REPORTED[name]
    place = [value is INDEX for value in inputs].index(True)
    good = np.zeros(shape, np.int64)
    given = [good if value is INDEX else value for value in inputs]
    source, feeds = node_model(op_type, given, fed=len(inputs), **{"opset": 21, **options})
    runs = [isomorph.compile(source, threads=threads).run for threads in (1, 4)]
    for bad in [limit, least - 1, 2**63 - 1, -(2**63)]:
        for position in (good.size // 3, good.size - 1):
            indices = good.copy()
            indices.flat[position + 20 :] = 1000
            indices.flat[position] = bad
            wrong = feeds | {f"x{place}": indices}
            for run in (*runs, lambda feeds: interpret(source, feeds)):
                error = assert_refused(lambda run=run, wrong=wrong: run(wrong), '"tested"')
                assert error.cause.startswith(f"index {bad} is out of range")
                assert error.cause.endswith(f" {limit}: it must be from {least} to {limit - 1}")


def test_a_batch_index_of_a_region_is_reported_with_its_limit():
    source, feeds = node_model("RoiAlign", [floats(3, 1, 4, 4), floats(1, 4), i64(57)], opset=21, fed=3)
    error = assert_refused(lambda: isomorph.compile(source).run(feeds), '"tested"', "index 57", "from 0 to 2")
    assert error.code == "bad-value"


@pytest.mark.parametrize(("length", "words"), [(9, ["9", "to 8"]), (0, ["is 0", "at least 1"])])
def test_a_length_of_an_attended_memory_is_reported_as_it_was_given(length, words):
    attention = [floats(1, 3, 7), floats(1, 6, 7), floats(1, 7), floats(2, 8, 6), np.int32([3, length])]
    inputs = [floats(4, 2, 5), floats(1, 12, 11), floats(1, 12, 3), *[None] * 5, *attention]
    source, feeds = node_model("AttnLSTM", inputs, fed=len(inputs), hidden_size=3, **MICROSOFT)
    assert_refused(lambda: isomorph.compile(source).run(feeds), '"tested"', *words)
