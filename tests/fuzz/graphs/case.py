"""A graph with its weights, feeds and options, and ways to run it one node at a time."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx
from onnx import helper, numpy_helper

from isomorph.testing import interpret

from .convolution import convolve

OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
CONTROL = {"If", "Loop", "Scan"}


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, type_code(dtype), shape)


def bodies(node):
    if node.op_type not in CONTROL:
        return []
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def attributes_of(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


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


def results_of(node, values, constants):
    """By name, from that node alone: no symbol or neighbour has a say in them."""
    if node.op_type == "Conv":
        operands = [constants[name] if name in constants else values[name] for name in node.input]
        return {node.output[0]: convolve(*operands, **attributes_of(node))}
    return interpret(*alone(node, values, constants))


def evaluate(node, operands, constants=()):
    """A node's results on other operands, which may be fewer. Those named in `constants` stay constants."""
    names = [f"operand{place}" if x is not None else "" for place, x in enumerate(operands)]
    copy = helper.make_node(node.op_type, names, node.output, domain=node.domain)
    copy.attribute.extend(node.attribute)
    values = {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if name}
    fixed = {name: values[name] for name, old in zip(names, node.input, strict=False) if old in constants}
    results = results_of(copy, values, fixed)
    return [results[name] for name in node.output]


@dataclass(frozen=True)
class Case:
    nodes: list
    inputs: dict  # Each one's declared shape.
    outputs: list
    constants: dict
    dtypes: dict  # Of every value, nested ones too.
    feeds: list  # One set for each call of the compiled model.
    options: dict
    cuts: dict = field(default_factory=dict)  # Outputs that stand for inputs, where a larger graph has been cut.

    def size(self):
        return len(list(walk(self.nodes)))

    def needed_for(self, names):
        """Those names, and all that their values are made from."""
        needed = set(names)
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(reads(node), (name for inner in walk([node]) for name in inner.output))
        return needed

    @cached_property
    def needed(self):
        return self.needed_for(self.outputs)

    def model(self):
        inputs = [declare(name, self.dtypes[name], shape) for name, shape in self.inputs.items()]
        outputs = [declare(name, self.dtypes[name]) for name in self.outputs]
        return make_model(self.nodes, inputs, outputs, self.constants)

    def stepwise(self, feeds):
        """Every value outside bodies."""
        values = dict(feeds)
        for node in self.nodes:
            values |= results_of(node, values, self.constants)
        return values
