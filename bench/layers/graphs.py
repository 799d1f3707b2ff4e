"""The model around a node."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from bench.engines import Array
from bench.layers.draw import HEAD, Draw, Node

NETWORK_CHANNELS = 16


def type_of(value: Any, is_symbolic: bool) -> onnx.TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_of(value[0], is_symbolic))
    if isinstance(value, dict):
        key = onnx.TensorProto.STRING if isinstance(next(iter(value)), str) else onnx.TensorProto.INT64
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
    # Exporters fix what is broadcast, an image's channels, and the last size of anything else.
    fixed = 1 if value.ndim >= 4 and value.shape[-1] not in (2, HEAD) else value.ndim - 1
    sizes = [
        None if is_symbolic and axis != fixed and extent > 1 else extent for axis, extent in enumerate(value.shape)
    ]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), sizes)


def is_image(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 4 and value.dtype == np.float32 and value.size > 0


class Graph:
    def __init__(self, domain: str, name: str, node: Node) -> None:
        self.domain, self.version = domain.removeprefix("ai.onnx") and domain, node.version
        inputs = {f"x{position}": value for position, value in enumerate(node.inputs)}
        self.feeds = {
            key: x for position, (key, x) in enumerate(inputs.items()) if position in node.fed and x is not None
        }
        self.weights = {key: x for key, x in inputs.items() if key not in self.feeds and x is not None}
        self.results = [f"y{position}" for position in range(node.outputs)]
        names = ["" if x is None else key for key, x in inputs.items()]
        self.nodes = [helper.make_node(name, names, self.results, domain=self.domain, **node.attributes)]

    def convolve_input(self, draw: Draw) -> None:
        """The image becomes means of some of its channels, which stay in its range and are exact on both engines."""
        image = self.feeds.pop("x0")
        self.feeds["image"] = np.round(image[:, np.arange(NETWORK_CHANNELS) % image.shape[1]] * 1024) / 1024
        shares = draw.random.multinomial(16, [1 / NETWORK_CHANNELS] * NETWORK_CHANNELS, image.shape[1]) / 16
        self.weights["front"] = shares.astype(np.float32)[..., None, None]
        self.nodes.insert(0, helper.make_node("Conv", ["image", "front"], ["x0"]))

    def convolve_result(self, draw: Draw, result: Array) -> None:
        self.weights["back"] = draw.weights(NETWORK_CHANNELS, result.shape[1], 1, 1)
        self.nodes.append(helper.make_node("Conv", ["y0", "back"], ["features"]))
        self.results[0] = "features"

    def model(self, is_symbolic: bool = False) -> bytes:
        graph = helper.make_graph(
            self.nodes,
            "layer",
            [helper.make_value_info(name, type_of(x, is_symbolic)) for name, x in self.feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in self.results],
            [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in self.weights.items()],
        )
        versions = {
            "": self.version,
            "ai.onnx.ml": 3 + 2 * (self.nodes[0].op_type == "TreeEnsemble"),
            "com.microsoft": 1,
        }
        opsets = [helper.make_opsetid(domain, versions[domain]) for domain in sorted({"", self.domain})]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())
