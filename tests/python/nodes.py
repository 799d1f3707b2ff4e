"""Models of one ONNX node, made from NumPy arrays."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import isomorph

onnxruntime.set_default_logger_severity(4)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def node_model(op_type, inputs, opset, *, fed=1, symbolic=False, outputs=1, domain="", **attributes):
    """The model and its feeds. The first `fed` inputs are fed and the rest are initializers; None omits one."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feeds = {name: arrays.pop(name) for name in names[:fed] if name}
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if symbolic else x.shape
        )
        for name, x in feeds.items()
    ]
    results = [f"y{position}" for position in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, name="tested", domain=domain, **attributes)],
        op_type,
        declared,
        [helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(x, name) for name, x in arrays.items()],
    )
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", opset), *[helper.make_opsetid(domain, 1)] * bool(domain)],
        ir_version=10,
    ), feeds


def run_node(op_type, inputs, opset, **options):
    model, feeds = node_model(op_type, inputs, opset, **options)
    return list(isomorph.compile(model).run(feeds).values())


def onnxruntime_outputs(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_close(outputs, expected):
    for output, wanted in zip(outputs, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(output, wanted, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(output, wanted, strict=True)


def assert_like_onnxruntime(op_type, inputs, opset, **options):
    model, feeds = node_model(op_type, inputs, opset, **options)
    assert_close(isomorph.compile(model).run(feeds).values(), onnxruntime_outputs(model, feeds))
