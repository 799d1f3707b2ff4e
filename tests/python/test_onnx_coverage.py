"""Every operator that ONNX Runtime runs on the CPU is imported, or is left out with a reason and a remedy."""

import pytest

import isomorph
from nodes import floats, node_model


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
