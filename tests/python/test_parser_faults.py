"""Files that once got the better of a parser. `./dev fuzz --parsers` looks for more."""

import struct

import numpy as np
import onnx
import pytest

import isomorph
from commands import command
from graphs import assert_refused, build
from isomorph import ir

LEAST, MOST = -(2**63), 2**63 - 1


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        (f"float[2, 3, 16] x, int64[2, 3] at, float[9, {MOST}] t", "RotaryEmbedding(x, at, t, t)"),
        (
            "float[1, 1, 8] x, int32[1] last, int32 total",
            f'GroupQueryAttention<num_heads = 4, kv_num_heads = {MOST}>(x, "", "", "", "", last, total)',
        ),
    ],
)
def test_sizes_that_overflow_are_refused(inputs, node):
    model = build(f"({inputs}) => (float[] y) {{ y = com.microsoft.{node} }}")
    model.opset_import.add(domain="com.microsoft", version=1)
    assert_refused(lambda: isomorph.from_onnx(model), "64 bits")


def test_a_count_of_groups_that_overflows_is_refused():
    window = "taps=[4], strides=[1], dilations=[1], pads=[0], space=[6]"
    text = f"isomorph 1 def main(x: f32[1, 8, 3]) {{ return overlap_add(x, {window}, groups={2**62 + 1}) }}"
    assert_refused(lambda: isomorph.transform.infer_types(ir.parse(text)), "64 bits")


def test_a_tiny_sparse_weight_cannot_ask_for_gigabytes():
    model = build("() => (float[] y) { y = Identity(w) }")
    values, indices = onnx.numpy_helper.from_array(np.float32([7]), "w"), onnx.numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2**28]))
    assert assert_refused(lambda: isomorph.from_onnx(model)).code == "limit"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return a", 2),
        ("b = a return add(add(a, b), add(b, x))", 11),
        ("f = fn() { return a } return if less(a, x) { return f() } else { return x }", 2),
    ],
)
def test_a_constant_may_be_given_a_name(body, expected):
    module = ir.parse(f"isomorph 1 def main(x: i64[]) {{ a = i64(2) {body} }}")
    assert isomorph.compile(module).call("main", np.array(5)) == expected


def test_the_least_integer_in_a_size():
    module = ir.parse(f"isomorph 1 def f(x: f32[n], y: f32[n + {LEAST}]) {{ return x }}")
    ir.assert_structural_equal(ir.parse(str(module)), module)
    assert_refused(lambda: ir.parse(f"isomorph 1 def f(x: f32[n], y: f32[n * {LEAST}]) {{ return x }}"), "64 bits")


@pytest.mark.parametrize(
    "size", ["select(f32(5) == f32(0), n, 1)", "index(select(n < 2, i8(3), i8(4)))", "index(sqrt(f32(2)) * f32(n))"]
)
def test_numbers_in_a_size_keep_their_types_in_print(size):
    module = ir.parse(f"isomorph 1 def f(x: f32[n], y: f32[{size}]) {{ return x }}")
    ir.assert_structural_equal(ir.parse(str(module)), module)


@pytest.mark.parametrize(
    ("relation", "offset"), [("==", LEAST + 1), ("<=", LEAST + 1), ("<", LEAST + 2), ("==", 2**62), (">", 2**63 - 2)]
)
def test_a_comparison_near_the_ends_of_int64_prints_as_it_is(relation, offset):
    body = (
        f"checked<n in [-inf, inf]> y: index[n] = x z = iota(dtype=i64, extent=select(0 {relation} n + {offset}, 1, 2))"
    )
    module = ir.parse(f"isomorph 1 def f(x: i64[]) {{ {body} return z }}")
    ir.assert_structural_equal(ir.parse(str(module)), module)


@pytest.mark.parametrize(
    "call",
    [
        "iota(dtype=i64, extent=n < 3)",
        "broadcast_to(x, shape=[n == 2, n])",
        "broadcast_to(x, shape=[i64(n), n])",
        'check(condition=n < 3, assumed=false, message="{}", sizes=[f32(n)])',
    ],
)
def test_a_size_in_an_attribute_must_be_an_index(call):
    module = ir.parse(f"isomorph 1 def main(x: f32[n]) {{ y = {call} return y }}")
    assert_refused(lambda: isomorph.compile(module), "not a size")


@pytest.fixture
def pass_through(tmp_path):
    """Gives a .npy file of that header and data to a model that returns its input."""

    def run(kind, header, data, status=0):
        model, given, result = (tmp_path / name for name in ["same.onnx", "x.npy", "y.npy"])
        onnx.save(build(f"({kind}[a, b] x) => ({kind}[a, b] y) {{ y = Identity(x) }}"), model)
        given.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data)
        finished = command("run", model, "-i", given, "-o", result, status=status)
        return finished.stderr if status else np.load(result).tolist()

    return run


@pytest.mark.parametrize(
    ("kind", "header", "data", "expected"),
    [
        ("uint8", "{'descr': '|u1', 'fortran_order': True , 'shape': (2, 2)}", b"\1\2\3\4", [[1, 3], [2, 4]]),
        ("uint8", "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L)}", b"\1\2", [[1, 2]]),
        ("string", "{'descr': '>S2', 'fortran_order': False, 'shape': (1, 2)}", b"abc\0", [["ab", "c"]]),
        ("string", "{'descr': '|S2', 'fortran_order': False, 'shape': (1, 2)}", b"\xe9ac\0", [[b"\xe9a", b"c"]]),
    ],
    ids=["a space after True", "from Python 2", "bytes have no order", "bytes that are no text"],
)
def test_an_unusual_array_comes_through(pass_through, kind, header, data, expected):
    assert pass_through(kind, header, data) == expected


def test_a_character_beyond_unicode_is_refused(pass_through):
    header = "{'descr': '>U1', 'fortran_order': False, 'shape': (1, 1)}"
    assert "Unicode" in pass_through("string", header, b"0\0\0\0", status=1)
