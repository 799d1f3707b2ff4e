"""Models of one com.microsoft node, whose inputs are all fed and have symbolic sizes unless a test says otherwise."""

import numpy as np
import pytest

import isomorph
from nodes import assert_close, node_model, onnxruntime_outputs
from schemas import assert_defaults_are_the_schemas


def i32(*values):
    return np.array(values, np.int32)


def integers(low, high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, dtype)


def model_of(op_type, inputs, **options):
    return node_model(op_type, inputs, 21, **{"fed": 99, "symbolic": True, "domain": "com.microsoft"} | options)


def run(op_type, inputs, **options):
    model, feeds = model_of(op_type, inputs, **options)
    return list(isomorph.compile(model).run(feeds).values())


def check(op_type, *calls, **options):
    """One compiled model gives what ONNX Runtime gives, for each list of inputs."""
    model, _ = model_of(op_type, calls[0], **options)
    compiled = isomorph.compile(model)
    for inputs in calls:
        _, feeds = model_of(op_type, inputs, **options)
        assert_close(compiled.run(feeds).values(), onnxruntime_outputs(model, feeds))
    assert_defaults_are_the_schemas(model)
    # With all its inputs known, the node is folded by the interpreter.
    known, _ = model_of(op_type, calls[0], **options | {"fed": 0})
    assert_close(
        isomorph.compile(known).run({}).values(), onnxruntime_outputs(model, model_of(op_type, calls[0], **options)[1])
    )


def assert_fails(op_type, inputs, words, **options):
    with pytest.raises(isomorph.Error, match=f'(?s)"tested".*{words}'):
        run(op_type, inputs, **options)
