"""How the cost of compiling grows with the size of the graph. Ten times the size may cost fifteen times as much."""

import signal
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.report import Table

Shape = Sequence[int | str]
FIXED: Shape = (4, 16)
SYMBOLIC: Shape = ("n", 16)
IMAGE: Shape = (1, 4, 6, 6)


class Graph:
    """A graph of one float input, "x", that names its own values."""

    def __init__(self, shape: Shape = FIXED) -> None:
        self.inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    def constant(self, values: object) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values), f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.uniform(-0.2, 0.2, shape).astype(np.float32))

    def model(self, *outputs: str) -> onnx.ModelProto:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


Link = Callable[[Graph, str], str]
Maker = Callable[[int], onnx.ModelProto]


def chain(link: Link, shape: Shape = FIXED) -> Maker:
    def make(nodes: int) -> onnx.ModelProto:
        graph, x = Graph(shape), "x"
        while len(graph.nodes) < nodes:
            x = link(graph, x)
        return graph.model(x)

    return make


def negation(graph: Graph, x: str) -> str:
    return graph.add("Neg", x)


def mixture(graph: Graph, x: str) -> str:
    return graph.add("Abs", graph.add("Mul", graph.add("Relu", graph.add("Add", x, graph.weight(16))), graph.weight()))


def layer(graph: Graph, x: str) -> str:
    scaled = graph.add("Mul", graph.add("Add", x, graph.weight(16)), graph.weight())
    return graph.add("Softmax", graph.add("Relu", graph.add("MatMul", scaled, graph.weight(16, 16))))


def views(graph: Graph, x: str) -> str:
    turned = graph.add("Transpose", graph.add("Reshape", x, graph.constant([-1, 2, 8])), perm=[0, 2, 1])
    return graph.add("Reshape", turned, graph.constant([-1, 16]))


def diamond(graph: Graph, x: str) -> str:
    return graph.add("Add", x, graph.add("Mul", graph.add("Relu", x), graph.add("Neg", x)))


def shape_arithmetic(graph: Graph, x: str) -> str:
    rows = graph.add("Gather", graph.add("Shape", x), graph.constant([0]))
    return graph.add("Relu", graph.add("Reshape", x, graph.add("Concat", rows, graph.constant([-1]), axis=0)))


def convolution(graph: Graph, x: str) -> str:
    return graph.add("Relu", graph.add("Conv", x, graph.weight(4, 4, 3, 3), graph.weight(4), pads=[1] * 4))


def block(node: onnx.NodeProto) -> onnx.GraphProto:
    return helper.make_graph([node], "block", [], [helper.make_empty_tensor_value_info(node.output[0])])


def choice(graph: Graph, x: str) -> str:
    test = graph.add("Cast", graph.add("ReduceSum", x, keepdims=0), to=TensorProto.BOOL)
    yes, no = (block(helper.make_node(operator, [x], [f"{operator} {x}"])) for operator in ("Neg", "Abs"))
    return graph.add("If", test, then_branch=yes, else_branch=no)


def weights(count: int) -> onnx.ModelProto:
    return chain(lambda graph, x: graph.add("MatMul", x, graph.weight(16, 16)))(count)


def fan(join: Callable[[Graph, list[str]], list[str]], shape: Shape = FIXED) -> Maker:
    def make(count: int) -> onnx.ModelProto:
        graph = Graph(shape)
        return graph.model(*join(graph, [graph.add("Add", "x", graph.weight(16)) for _ in range(count)]))

    return make


def inputs(count: int) -> onnx.ModelProto:
    graph, x = Graph(), "x"
    for number in range(count):
        graph.inputs.append(helper.make_tensor_value_info(f"x{number}", TensorProto.FLOAT, SYMBOLIC))
        x = graph.add("Add", x, f"x{number}")
    return graph.model(x)


def nested_ifs(depth: int) -> onnx.ModelProto:
    # Protobuf copies by parsing, which it does only to a depth of 100 messages. So the model is built from outside in.
    model = Graph().model("y0")
    graph, x = model.graph, "x"
    for level in range(depth):
        otherwise = block(helper.make_node("Abs", [x], [f"other{level}"]))
        graph.node.extend(
            [
                helper.make_node("ReduceSum", [x], [f"sum{level}"], keepdims=0),
                helper.make_node("Cast", [f"sum{level}"], [f"test{level}"], to=TensorProto.BOOL),
                helper.make_node("Neg", [x], [x := f"x{level}"]),
                helper.make_node("If", [f"test{level}"], [f"y{level}"], else_branch=otherwise),
            ]
        )
        graph = graph.node[-1].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.append(helper.make_node("Relu", [x], [f"y{depth}"]))
    return model


CASES: dict[str, tuple[Maker, int]] = {
    "One operator": (chain(negation), 10_000),
    "Mixed operators": (chain(mixture), 10_000),
    "Mixed, symbolic": (chain(mixture, SYMBOLIC), 10_000),
    "Views": (chain(views), 10_000),
    "Views, symbolic": (chain(views, SYMBOLIC), 10_000),
    "Diamonds": (chain(diamond), 10_000),
    "Diamonds, symbolic": (chain(diamond, SYMBOLIC), 10_000),
    "Shape arithmetic": (chain(shape_arithmetic, SYMBOLIC), 10_000),
    "Layers, symbolic": (chain(layer, SYMBOLIC), 1_000),
    "Convolutions": (chain(convolution, IMAGE), 1_000),
    "Weights": (weights, 1_000),
    "Inputs": (inputs, 1_000),
    "Outputs": (fan(lambda _, parts: parts), 1_000),
    "Outputs, symbolic": (fan(lambda _, parts: parts, SYMBOLIC), 1_000),
    "Operands of Concat": (fan(lambda graph, parts: [graph.add("Concat", *parts, axis=0)]), 1_000),
    "Concat, symbolic": (fan(lambda graph, parts: [graph.add("Concat", *parts, axis=0)], SYMBOLIC), 1_000),
    "Operands of Sum": (fan(lambda graph, parts: [graph.add("Sum", *parts)]), 1_000),
    "Ifs in a row": (chain(choice), 1_000),
    "Depth of Ifs": (nested_ifs, 5),
}


def first_result(model: onnx.ModelProto) -> tuple[float, float]:
    """The CPU seconds of an uncached compile and a run, and the most of them that Ctrl-C would have had to wait."""
    import isomorph

    source = model.SerializeToString()
    feeds = {
        port.name: np.ones([size.dim_value or 4 for size in port.type.tensor_type.shape.dim], np.float32)
        for port in model.graph.input
    }
    start, heard = time.process_time(), [time.thread_time()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    compiled = isomorph.compile(source, cache=False, threads=1)
    compiled.run(feeds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return time.process_time() - start, max(b - a for a, b in pairwise([*heard, time.thread_time()]))


def print_graph_size_table() -> None:
    first_result(weights(1))  # Loads the code generator.
    table = Table("Graph", "Size", "Seconds", "At ten times the size", "Ratio", "Longest wait for Ctrl-C")
    for name, (make, size) in CASES.items():
        small = statistics.median(first_result(model)[0] for model in [make(size)] * 3)
        large, wait = first_result(make(10 * size))
        table.add(name, f"{size:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}", f"{wait:.2f}")
