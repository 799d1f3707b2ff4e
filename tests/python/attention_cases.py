"""Seeded random attention, compiled and compared with the interpreter. A script like kernel_cases.py."""

import sys

import numpy as np

import isomorph
import isomorph.testing
from graphs import build
from kernel_cases import Graph

LOWEST = np.finfo(np.float32).min


def sizes(graph):
    """Rows, keys and two widths, on each side of the kernel's limits."""
    widths = (graph.pick(3, 8, 16, 20, 64) for _ in range(2))
    return graph.pick(1, 2, 9, 16, 33, 50, 67, 130), graph.pick(1 if graph.is_symbolic else 2, 5, 16, 97, 200), *widths


def mask(graph, shape, symbols):
    """A fed bool mask, some of whose rows are all false."""
    x = graph.input(shape, {axis: name for axis, name in symbols.items() if shape[axis] > 1})
    graph.feeds[x][..., :1, :] -= graph.pick(0, 100)
    return graph.node("Greater", x, graph.constant(np.float32(-0.5)))


def folded(graph, x):
    shape = graph.node("Concat", graph.constant(np.array([-1])), graph.node("Shape", x, start=-2), axis=0)
    return graph.node("Reshape", x, shape)


def spelled_out(graph):
    """As exporters write it, with the heads apart or folded into the batch."""
    rows, keys, width, value_width = sizes(graph)
    leading = graph.pick([], [3], [2, 2], [2, 1, 2])
    rank = len(leading)
    names = {0: "batch"} if rank else {}

    def operand(count, name, columns):
        return graph.input([*leading, count, columns], {**names, rank: name})

    queries, values = operand(rows, "rows", width), operand(keys, "keys", value_width)
    turned = graph.node("Transpose", operand(keys, "keys", width), perm=[*range(rank), rank + 1, rank])
    scale = graph.constant(np.float32(0.3))
    scores = graph.node("MatMul", graph.node("Mul", queries, scale) if graph.chance(0.5) else queries, turned)
    scores = graph.node("Mul", graph.node("Tanh", scores) if graph.chance(0.2) else scores, scale)
    kept = mask(
        graph, [*leading[:1], *[1] * (rank - 1), graph.pick(1, rows), keys], {**names, rank: "rows", rank + 1: "keys"}
    )
    filler = graph.constant(np.float32(graph.pick(-np.inf, LOWEST, -8)))
    scores = graph.pick(
        lambda: scores,
        lambda: graph.node("Where", kept, scores, filler),
        lambda: graph.node("Add", graph.node("Where", kept, graph.constant(np.float32(0)), filler), scores),
    )()
    if rank == 2 and graph.chance(0.5):
        scores, values = folded(graph, scores), folded(graph, values)
    weights = graph.node("Softmax", scores)
    if graph.chance(0.5):
        weights = graph.node("Where", graph.node("IsNaN", weights), graph.constant(np.float32(0)), weights)
    return graph.node("MatMul", weights, values)


def standard(graph):
    """ONNX's own operator, which the interpreter runs by the primitive's formula."""
    rows, keys, width, value_width = sizes(graph)
    groups = graph.pick(1, 2)
    key_axes, value_axes = (graph.pick({}, {3: name}) for name in ("width", "value_width"))
    operands = [
        graph.input([1, groups * graph.pick(1, 2), rows, min(width, 20)], {2: "rows", **key_axes}),
        graph.input([1, groups, keys, min(width, 20)], {2: "keys", **key_axes}),
        graph.input([1, groups, keys, min(value_width, 20)], {2: "keys", **value_axes}),
    ]
    if graph.chance(0.5):
        operands.append(mask(graph, [rows, keys], {0: "rows", 1: "keys"}))
    options = {
        "is_causal": graph.pick(0, 1),
        "left_window_size": graph.pick(-1, -1, 0, 30),
        "softcap": graph.pick(0.0, 2.0),
    }
    return graph.node("Attention", *operands, **options)


def check(lanes, seed):
    graph = Graph(seed)
    result = [spelled_out, standard][seed % 2](graph)
    text = f"({', '.join(graph.inputs)}) => (float y) {{ {' '.join(graph.lines)} y = Identity({result}) }}"
    source = build(text, 25, **graph.weights)
    model = isomorph.compile(source, target=f"host/lanes={lanes}", cache=False)
    spoiled = {**graph.feeds, "x0": graph.feeds["x0"].copy()}
    spoiled["x0"].flat[graph.random.integers(spoiled["x0"].size)] = np.nan
    for feeds in (graph.feeds, spoiled):
        expected = isomorph.testing.interpret(source, feeds)["y"]
        np.testing.assert_allclose(model.run(feeds)["y"], expected, atol=2e-5, err_msg=f"{seed}: {text}", strict=True)
    assert "attention 6x" in model.as_text(), text


if __name__ == "__main__":
    lanes, first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print(f"seed {seed}", file=sys.stderr, flush=True)
        check(lanes, seed)
