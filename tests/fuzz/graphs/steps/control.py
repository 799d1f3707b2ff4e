"""If, Loop and Scan. Their bodies are grown like any graph, and capture outer values."""

import numpy as np
from onnx import helper

from ..builder import NUMBERS, require
from ..case import declare, type_code

MOST_NODES = 8


def body(g, nodes, inputs, results):
    """A result must be made inside, and under a name of its own."""
    made = {name for node in nodes for name in node.output}
    results = [x if x.name in made and x not in results[:i] else g.node("Identity", x) for i, x in enumerate(results)]
    ports = [declare(x.name, x.dtype, [] if x.rank == 0 else None) for x in inputs]
    return helper.make_graph(nodes, f"body{next(g.names)}", ports, [declare(x.name, x.dtype) for x in results])


def continue_from(g, x, fits):
    g.pool.append(x)
    for _ in range(g.between(1, 6)):
        x = g.grow(MOST_NODES, fits) or x
    return x


def condition(g):
    """Fed, constant, or decided by a size: never by rounding."""
    if g.chance(0.3):
        x = g.any(ranks=range(1, 7))
        return g.node("Less", g.node("Size", x), g.constant(x.arrays[0].size + g.pick(0, 1)))
    if g.chance(0.2):
        # Weights stay codes at import, so only a later pass learns this one.
        weights = g.node("DequantizeLinear", g.constant(np.eye(40) * g.pick(0, 9), np.int8), g.constant(1, np.float32))
        return g.node("Greater", g.node("ReduceMax", weights, keepdims=0), g.constant(5, np.float32))
    return g.constant(g.chance(0.5)) if g.chance(0.1) else g.input([], bool)


def branch(g):
    x, chosen = g.any(), condition(g)
    if x.name in g.inputs and x.rank and g.chance(0.6):
        x = g.node("Slice", x, g.integers(0), g.integers(2), g.integers(g.axis(x)))
    keeps_shape = g.chance(0.6)
    branches = {}
    for name in ("then_branch", "else_branch"):
        with g.scope() as nodes:
            y = continue_from(
                g, x, lambda y: (y.dtype, y.rank) == (x.dtype, x.rank) and (y.shape == x.shape or not keeps_shape)
            )
            branches[name] = body(g, nodes, [], [y])
    return g.node("If", chosen, **branches)


def loop(g):
    x, other = g.any(NUMBERS), g.any()
    scans = g.chance(0.4)
    # With no trip, nothing but inference says what shape a scanned output has.
    trips = [g.between(scans, 3) for _ in range(3)]
    count = g.constant(trips[0]) if g.chance(0.5) else g.input([], make=lambda _: trips.pop())
    starts = [x, other if other.shape == x.shape and other.dtype == x.dtype else x]
    with g.scope() as nodes:
        trip, goes_on = (g.value([np.array(first)] * len(x.arrays)) for first in (0, True))
        first, second = (g.value(start.arrays) for start in starts)
        g.pool.append(second)
        y = g.node("Add", first, g.node("Cast", trip, to=type_code(x.dtype))) if g.chance(0.3) else first
        y = continue_from(g, y, lambda y: (y.dtype, y.shape) == (x.dtype, x.shape))
        again = g.node("Less", trip, g.constant(1)) if g.chance(0.3) else goes_on
        carried = g.pick([y, second], [second, y], [y, first])
        graph = body(g, nodes, [trip, goes_on, first, second], [again, *carried, *[y] * scans])
    results = g.node("Loop", count, g.constant(True), *starts, body=graph, outputs=2 + scans)
    require(all(result.is_tame() for result in results))
    return g.pick(*results)


def scan(g):
    x = g.any(NUMBERS, range(1, 6))
    axis = g.axis(x)
    require(x.least(axis) > 0 and x.arrays[0].shape[axis] <= 8)
    start = g.node("Gather", x, g.constant(0), axis=axis)
    with g.scope() as nodes:
        state, row = g.value(start.arrays), g.value(start.arrays)
        mixed = g.node(g.pick("Add", "Max", "Sub"), state, row)
        y = continue_from(g, mixed, lambda y: (y.dtype, y.shape) == (start.dtype, start.shape))
        graph = body(g, nodes, [state, row], [y, g.pick(y, mixed)])
    order = {"scan_input_axes": [axis], "scan_input_directions": [g.pick(0, 1)], "scan_output_axes": [g.pick(0, axis)]}
    results = g.node("Scan", start, x, body=graph, num_scan_inputs=1, outputs=2, **order)
    require(all(result.is_tame() for result in results))
    return g.pick(*results)


STEPS = [branch, branch, loop, loop, scan]
