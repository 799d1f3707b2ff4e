"""The library of formulas, as Python reaches it."""

import ast
import graphlib
import inspect
import re

import numpy as np
import pytest

import isomorph
from graphs import ROOT
from isomorph import ir
from isomorph.ir import library
from isomorph.testing import evaluate
from nodes import assert_close, f32, floats, i64, node_model, onnxruntime_outputs

IMAGE = floats(2, 4, 6, 5)
CHANNELS = [floats(4, seed=seed) for seed in range(3)] + [f32(1, 2, 3, 0.5)]
CODES = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20


def module_of(build, *arrays):
    params = [ir.var(f"x{position}", shape=x.shape, dtype=x.dtype) for position, x in enumerate(arrays)]
    results = build(*params)
    return ir.Module.from_expr(ir.Function(params, ir.Tuple(results if isinstance(results, tuple) else [results])))


def recurrent(gates):
    """The input, weights, recurrence, bias and lengths, for two directions and three hidden units."""
    return [floats(5, 2, 4), floats(2, gates * 3, 4), floats(2, gates * 3, 3), floats(2, gates * 6), np.int32([5, 3])]


BOTH_WAYS = {"direction": "bidirectional", "hidden_size": 3}
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}

# The call, its operands, and the ONNX node that agrees: its type, further inputs and attributes.
LIKE_ONNX = {
    "resize_by": (
        lambda x: library.resize_by(x, [1.5, 2], filter="cubic"),
        [IMAGE],
        ("Resize", [None, f32(1, 1, 1.5, 2)], {"mode": "cubic"}),
    ),
    "resize_to": (
        lambda x: library.resize_to(x, [9, 3], filter="linear", mapping="align_corners"),
        [IMAGE],
        (
            "Resize",
            [None, None, i64(2, 4, 9, 3)],
            {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        ),
    ),
    "average_pool": (
        lambda x: library.average_pool(x, **WINDOW, count_include_pad=True),
        [IMAGE],
        ("AveragePool", [], {**WINDOW, "count_include_pad": 1}),
    ),
    "max_pool_with_indices": (
        lambda x: library.max_pool_with_indices(x, **WINDOW),
        [IMAGE],
        ("MaxPool", [], {**WINDOW, "outputs": 2}),
    ),
    "convolution": (
        lambda *operands: library.convolution(*operands, groups=2, strides=[2, 1], padding="same_lower"),
        [IMAGE, floats(4, 2, 3, 2), floats(4)],
        ("Conv", [], {"group": 2, "strides": [2, 1], "auto_pad": "SAME_LOWER"}),
    ),
    "transposed_convolution": (
        lambda x, weights: library.transposed_convolution(x, weights, strides=[2, 2], output_padding=[1, 0]),
        [IMAGE, floats(4, 3, 3, 3)],
        ("ConvTranspose", [], {"strides": [2, 2], "output_padding": [1, 0]}),
    ),
    "batch_norm": (library.batch_norm, [IMAGE, *CHANNELS], ("BatchNormalization", [], {})),
    "layer_norm": (library.layer_norm, [IMAGE, floats(5)], ("LayerNormalization", [], {"outputs": 3})),
    "lstm": (
        lambda *operands: library.lstm(*operands, direction="bidirectional", clip=2),
        recurrent(4),
        ("LSTM", [], {**BOTH_WAYS, "clip": 2.0, "outputs": 3}),
    ),
    "gru": (
        lambda *operands: library.gru(*operands, **BOTH_WAYS, activations=["sigmoid", "softsign"] * 2, reset_last=True),
        recurrent(3),
        ("GRU", [], {**BOTH_WAYS, "activations": ["Sigmoid", "Softsign"] * 2, "linear_before_reset": 1, "outputs": 2}),
    ),
    "grid_sample": (
        lambda x, grid: library.grid_sample(x, grid, outside="reflect"),
        [IMAGE, floats(2, 3, 3, 2)],
        ("GridSample", [], {"padding_mode": "reflection"}),
    ),
    "quantize_linear": (
        library.quantize_linear,
        [IMAGE, f32(0.1, 0.2, 0.05, 1), np.int8([0, 1, -2, 3])],
        ("QuantizeLinear", [], {}),
    ),
    "dequantize_linear": (library.dequantize_linear, [CODES, f32(0.1, 0.2, 0.05, 1)], ("DequantizeLinear", [], {})),
    "matmul_codes": (
        lambda a, b, zero: library.matmul_codes(a_codes=a, a_zero=zero, b_codes=b),
        [CODES, CODES.T.copy(), np.array(7, np.uint8)],
        ("MatMulInteger", [], {}),
    ),
    "stft": (
        lambda x: library.stft(x, 4, length=8),
        [floats(1, 20, 1)],
        ("STFT", [np.int64(4), None, np.int64(8)], {}),
    ),
}


@pytest.mark.parametrize("name", LIKE_ONNX)
def test_a_function_agrees_with_onnx_runtime(name):
    build, arrays, (op_type, more, attributes) = LIKE_ONNX[name]
    expected = onnxruntime_outputs(*node_model(op_type, [*arrays, *more], 21, **attributes))
    assert_close(evaluate(module_of(build, *arrays), *arrays), expected)


def causal_attention(x):
    scores = np.where(np.tri(6, dtype=bool), x @ x.swapaxes(2, 3) / np.float32(5**0.5), -np.inf)
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True) @ x


# Of IMAGE.
LIKE_NUMPY = {
    "einsum": (lambda x: library.einsum("bcij,bdij->cd", [x, x]), lambda x: np.einsum("bcij,bdij->cd", x, x)),
    "reduce_axes": (lambda x: library.reduce_axes(x, "l2", axes=-1), lambda x: np.linalg.norm(x, axis=-1)),
    "arg_extreme": (lambda x: library.arg_extreme(x, 1, largest=False), lambda x: x.argmin(1)),
    "cumulative": (lambda x: library.cumulative(x, "sum", 2), lambda x: x.cumsum(2)),
    "strided_slice": (lambda x: library.strided_slice(x, -2, 0, axes=2, steps=-2), lambda x: x[:, :, -2:0:-2]),
    "split": (lambda x: library.split(x, [1, 3], axis=1)[1], lambda x: x[:, 1:]),
    "pad_axes": (
        lambda x: library.pad_axes(x, [2, 1], axes=3, mode="reflect"),
        lambda x: np.pad(x, [(0, 0)] * 3 + [(2, 1)], "reflect"),
    ),
    "arctangent": (lambda x: library.arctangent(library.relu(x), -x), lambda x: np.arctan2(np.maximum(x, 0), -x)),
    "clip": (lambda x: library.clip(x, high=ir.const(0.5)), lambda x: np.minimum(x, 0.5)),
    "eye": (lambda _: library.eye(2, 3, dtype="int32", offset=1), lambda _: np.eye(2, 3, 1, np.int32)),
    "dot_product_attention": (lambda x: library.dot_product_attention(x, x, x, causal=True), causal_attention),
}


@pytest.mark.parametrize("name", LIKE_NUMPY)
def test_a_function_agrees_with_numpy(name):
    build, reference = LIKE_NUMPY[name]
    assert_close(evaluate(module_of(build, IMAGE), IMAGE), [reference(IMAGE)])


def test_sizes_may_be_symbolic_or_come_from_data():
    x, limit = ir.var("x", shape=["n", 3]), ir.var("limit", "int64")
    count = library.arange(ir.const(0, "int64"), limit, ir.const(1, "int64"))
    rows = library.tile(library.take(x, count, 0), [2, 1])
    largest, _ = library.top_k(library.reshape_to(x, [3, "n"]), 1)
    module = ir.Module.from_expr(ir.Function([x, limit], ir.Tuple([rows, largest])))
    compiled = isomorph.compile(module)
    for size in (2, 4):
        data = floats(size, 3)
        expected = [np.tile(data[:-1], [2, 1]), data.reshape(3, size).max(1, keepdims=True)]
        assert_close(evaluate(module, data, np.array(size - 1)), expected)
        assert_close(compiled.call("main", data, np.array(size - 1)), expected)


def test_a_call_has_a_type_and_a_text_form():
    assert library.resize_by(ir.var("x", shape=["n", 3, 5]), [1.5]).checked_type == ir.TensorType(["n", 3, 7])
    module = module_of(LIKE_ONNX["gru"][0], *recurrent(3))
    ir.assert_structural_equal(ir.parse(str(module)), module)


def test_an_error_at_run_time_names_the_origin():
    module = module_of(lambda x, rows: library.take_rows(x, rows, origin="the embedding"), IMAGE, i64(-1))
    with pytest.raises(isomorph.Error, match="the embedding"):
        evaluate(module, IMAGE, i64(-1))


def test_two_draws_are_not_merged():
    draws = ir.Tuple([library.random_uniform("float32", [8]) for _ in range(2)])
    first, second = isomorph.compile(ir.Module.from_expr(draws)).call("main")
    assert (first != second).any()


def test_a_signature_shows_sorts_and_defaults():
    parameters = inspect.signature(library.convolution).parameters
    assert list(parameters)[:3] == ["x", "weights", "bias"]
    assert (parameters["groups"].default, parameters["padding"].default) == (1, "given")
    assert parameters["padding"].annotation == "'given' | 'same_upper' | 'same_lower' | 'valid'"


X = ir.var("x", shape=[1, 2, 4])


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: library.max_pol, AttributeError, "no function 'max_pol'"),
        (lambda: library.max_pool(X, kernel=2), TypeError, "'kernel'.*kernel_shape"),
        (lambda: library.prelu(X), TypeError, "slopes"),
        (lambda: library.prelu(X, None), isomorph.Error, "needs `slopes`"),
        (lambda: library.prelu(X, 0.5), isomorph.Error, "expressions for `slopes`"),
        (lambda: library.relu([X, X]), isomorph.Error, "takes tensor for `x`"),
        (lambda: library.flatten(X, axis=0.5), isomorph.Error, "takes int for `axis`"),
        (lambda: library.resize_by(X, 2, filter="lanczos"), isomorph.Error, "'nearest' . 'linear' . 'cubic'"),
        (lambda: library.random_normal("float32", [2, -1]).checked_type, isomorph.Error, "size of -1"),
        (lambda: library.sample_points(X, ir.var("at", shape=[3])).checked_type, isomorph.Error, "rank 2"),
        (lambda: library.resize_by(X, 2, mapping="crop").checked_type, isomorph.Error, "needs a region"),
        (lambda: library.lstm(X, X)[0].checked_type, isomorph.Error, "recurrence are needed"),
        (lambda: library.gru(X, X, X, cell=X)[0].checked_type, isomorph.Error, "only an LSTM"),
        (lambda: library.scaled_matmul(a_codes=X, b_codes=X).checked_type, isomorph.Error, "need a scale"),
        (lambda: library.lp_norm(X, p=3).checked_type, isomorph.Error, "(?s)library_lp_norm.*p is 3"),
        (
            lambda: ir.Call(ir.op.get("library_relu"), [X], {"operands": []}).checked_type,
            isomorph.Error,
            "each operand",
        ),
    ],
)
def test_a_mistake_is_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


@pytest.mark.parametrize("shape", [(), (2,), (2, 2), (2, 2, 2), (2, 2, 2, 2)], ids=len)
def test_arguments_that_do_not_fit_are_errors_and_no_crashes(shape):
    x = ir.var("x", shape=shape)
    samples = {"tensor": x, "list[tensor]": [x], "dtype": "float32", "str": "a", "bool": True}
    for name in dir(library):
        parameters = inspect.signature(getattr(library, name)).parameters.values()
        arguments = {
            each.name: samples.get(each.annotation, each.annotation.split("'")[1] if "'" in each.annotation else 2)
            for each in parameters
            if each.default is each.empty or each.annotation == "tensor"
        }
        try:
            outcome = ir.infer_type(ir.Tuple(as_tuple(getattr(library, name)(**arguments))))
        except isomorph.Error as error:
            outcome = error
        assert isinstance(outcome, ir.TupleType) or outcome.code != "internal", name


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def test_every_function_of_the_headers_is_offered():
    headers = [path for path in (ROOT / "src/ops/library").glob("*.h") if path.name not in ("offer.h", "parts.h")]
    declared = {name for path in headers for name in re.findall(r"^\w[^(=\n]* (\w+)\(", path.read_text(), re.MULTILINE)}
    give_no_tensor = {"axis_set", "cap_scores", "largest_finite", "scale_scores"}
    assert declared - set(dir(library)) == give_no_tensor | {"through_experts"}  # That takes a C++ function.


def test_the_manual_names_every_function():
    assert set(dir(library)) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/library.md").read_text()))


def test_the_modules_of_the_ir_do_not_import_each_other_in_a_circle():
    def imports(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                for name in (".".join([*prefix, alias.name]) for alias in node.names):
                    if name.startswith("isomorph.ir."):
                        yield name.split(".")[2] if name.split(".")[2] in paths else "__init__"

    paths = {path.stem: path for path in (ROOT / "python/isomorph/ir").glob("*.py")}
    order = graphlib.TopologicalSorter({name: set(imports(path)) for name, path in paths.items()}).static_order()
    assert list(order)[-1] == "__init__"
