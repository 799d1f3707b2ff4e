"""A graph with its weights, feeds and options, and ways to run it one node at a time."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from isomorph.testing import interpret

OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, type_code(dtype), shape)


def bodies(node):
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def walk(nodes):
    """The nodes, each after those nested in it."""
    for node in nodes:
        for body in bodies(node):
            yield from walk(body.node)
        yield node


def reads(node):
    """The names that a node takes from its scope, those that its bodies capture included."""
    names = [name for name in node.input if name]
    for body in bodies(node):
        local = {port.name for port in body.input} | {name for inner in body.node for name in inner.output}
        names += [name for inner in body.node for name in reads(inner) if name not in local]
    return list(dict.fromkeys(names))


def make_model(nodes, inputs, outputs, constants):
    read = dict.fromkeys(name for node in nodes for name in reads(node))
    weights = [numpy_helper.from_array(constants[name], name) for name in read if name in constants]
    graph = helper.make_graph(nodes, "fuzzed", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=OPSETS, ir_version=11)


def alone(node, values, constants):
    """A model of one node with fixed shapes, and its feeds."""
    feeds = {name: values[name] for name in reads(node) if name not in constants}
    inputs = [declare(name, array.dtype, array.shape) for name, array in feeds.items()]
    return make_model([node], inputs, [onnx.ValueInfoProto(name=name) for name in node.output], constants), feeds


@dataclass(frozen=True)
class Case:
    nodes: list
    inputs: dict  # Each one's declared shape.
    outputs: list
    constants: dict
    dtypes: dict  # Of every value, nested ones too.
    feeds: list  # One set for each call of the compiled model.
    options: dict

    def size(self):
        return len(list(walk(self.nodes)))

    def model(self):
        inputs = [declare(name, self.dtypes[name], shape) for name, shape in self.inputs.items()]
        outputs = [declare(name, self.dtypes[name]) for name in self.outputs]
        return make_model(self.nodes, inputs, outputs, self.constants)

    def stepwise(self, feeds):
        """Every value, from nodes that were each imported alone: no symbol or neighbour has had a say in them."""
        values = dict(feeds)
        for node in self.nodes:
            values |= interpret(*alone(node, values, self.constants))
        return values
