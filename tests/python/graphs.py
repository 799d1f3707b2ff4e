"""Small models for tests, and ways to run things in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import isomorph

ROOT = Path(__file__).resolve().parents[2]
SANITIZED = "ISOMORPH_TEST_SANITIZED" in os.environ
BUILD = ROOT / "build" / ("sanitize" if SANITIZED else "default")
PACKAGES = (BUILD if SANITIZED else ROOT) / "python"
ENVIRONMENTS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "isomorph-dev"


def build(graph, opset=21, **weights):
    """A model from a graph in ONNX's text syntax, such as `(float[n] x) => (float[n] y) { y = Relu(x) }`."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3]> test {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def start_python(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGES)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, text=True, **options)


def run_python(*arguments, **options):
    """What a new interpreter prints. It must succeed."""
    process = start_python(*arguments, **options)
    printed, complaints = process.communicate(timeout=600)
    assert process.returncode == 0, complaints
    return printed


def assert_refused(action, *words):
    """The action raises an Error, no bug of ours, that has a cause, a remedy and all the words."""
    with pytest.raises(isomorph.Error) as raised:
        action()
    error = raised.value
    assert error.code != "internal", str(error)
    assert error.cause
    assert error.remedy
    assert [word for word in words if word not in str(error)] == [], str(error)
    return error
