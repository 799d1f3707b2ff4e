"""The `onnx.backend` adapter: pass this module wherever ONNX's tools take a backend. It needs the onnx package."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import isomorph
from isomorph._error import error

__all__ = ["Backend", "PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class PreparedModel(base.BackendRep):
    """A compiled model that takes and gives its values by position."""

    def __init__(self, model: isomorph.Model) -> None:
        self.model = model
        self._input_names = [value.name for value in model.inputs]
        self._output_names = [value.name for value in model.outputs]
        self._outputs = base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or a lone array. The outputs can be read by position or by name."""
        outputs = self.model.run(_by_name(self._input_names, inputs))
        return self._outputs(*(outputs[name] for name in self._output_names))


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) > len(names):
        raise error("bad-input", f"{len(values)} inputs were given", f"give one for each of {names}")
    return dict(zip(names, values, strict=False))


def _describe_input(name: str, value: Any) -> onnx.ValueInfoProto:
    array = np.asarray(value[0] if isinstance(value, list) else value)
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    if isinstance(value, list):
        return onnx.helper.make_tensor_sequence_value_info(name, element, None)
    return onnx.helper.make_tensor_value_info(name, element, array.shape)


class Backend(base.Backend):
    """Compiles each model that it prepares."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Takes the options of `isomorph.compile`. ONNX's test runner passes its own too, which are ignored."""
        if not cls.supports_device(device):
            raise error("unsupported", f"the device {device} is not supported", 'use "CPU"')
        known = inspect.signature(isomorph.compile).parameters
        return PreparedModel(isomorph.compile(model, **{key: kwargs[key] for key in kwargs if key in known}))

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in the newest opset of its domain unless `opset_version` is given."""
        feeds = _by_name([name for name in node.input if name], inputs)
        described = [_describe_input(name, value) for name, value in feeds.items()]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = onnx.defs.onnx_ml_opset_version() if node.domain == "ai.onnx.ml" else onnx.defs.onnx_opset_version()
        opsets = [onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))]
        graph = onnx.helper.make_graph([node], node.op_type, described, outputs)
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=opsets), feeds, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
