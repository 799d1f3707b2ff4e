"""Every operator that ONNX Runtime runs on the CPU is imported, or is left out with a reason and a remedy."""

import re
from pathlib import Path

import pytest
from onnxruntime.capi import _pybind_state

import isomorph
from nodes import floats, node_model


def test_the_tables_hold_every_kernel_of_onnx_runtime():
    # test_onnx_opsets.py holds this page to what the command prints.
    tables, left_out = (Path(__file__).parents[2] / "docs/operators.md").read_text().split("\n## Left out\n")
    first_opsets = {
        (table.partition("\n")[0], name): int(opset)
        for table in tables.split("\n## ")[1:]
        for name, opset in re.findall(r"^\| (\w+) \| (\d+)", table, re.MULTILINE)
    }
    excused = set(re.findall(r"^\| (\S+) \| (\w+) \|", left_out, re.MULTILINE))
    kernels = [kernel for kernel in _pybind_state.get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]
    assert kernels
    for kernel in kernels:
        domain = kernel.domain or "ai.onnx"
        if not excused & {(domain, kernel.op_name), (domain, "all")}:
            assert first_opsets[domain, kernel.op_name] <= kernel.version_range[0], kernel.op_name


@pytest.mark.parametrize(
    ("domain", "op_type", "words"),
    [
        ("com.microsoft.nchwc", "ReorderInput", "NCHWc(?s:.*)ORT_ENABLE_EXTENDED"),
        ("com.microsoft", "BeamSearch", "generation(?s:.*)export the decoder alone"),
        ("ai.onnx.contrib", "BertTokenizer", "tokenisers(?s:.*)before or after the call"),
        ("ai.onnx.preview.training", "Gradient", "training(?s:.*)for inference"),
    ],
)
def test_an_operator_that_is_left_out_names_its_reason_and_remedy(domain, op_type, words):
    with pytest.raises(isomorph.Error, match=words):
        isomorph.compile(node_model(op_type, [floats(2)], 17, domain=domain)[0])
