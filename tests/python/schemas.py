"""What ONNX Runtime's schemas say of an operator."""

from functools import cache

import onnx
from onnxruntime.capi import _pybind_state

import isomorph


@cache
def schemas():
    return sorted(_pybind_state.get_all_operator_schema(), key=lambda schema: schema.since_version)


def assert_defaults_are_the_schemas(model):
    """A model of one node imports alike with its defaults spelt out, as they are in files that ONNX Runtime saves."""
    spelt = onnx.ModelProto.FromString(model.SerializeToString())
    (node,) = spelt.graph.node
    opset = {entry.domain: entry.version for entry in spelt.opset_import}[node.domain]
    *_, schema = (
        s for s in schemas() if (s.domain, s.name) == (node.domain, node.op_type) and s.since_version <= opset
    )
    for name in sorted(schema.attributes.keys() - {attribute.name for attribute in node.attribute}):
        default = onnx.AttributeProto.FromString(schema.attributes[name]._default_value)
        if default.type:
            node.attribute.append(default)
    assert str(isomorph.from_onnx(spelt)) == str(isomorph.from_onnx(model))
