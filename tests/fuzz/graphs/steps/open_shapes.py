"""Ranks and sizes that only a run decides. Values of several ranks stay inside a step, or are outputs."""

import numpy as np
from onnx import TensorProto, helper

from ..builder import CALLS, FLOATS, NUMBERS, require
from ..case import declare, type_code
from .control import body, condition


def counts(g):
    """0, 1 and 2, in some order: one for each call."""
    return g.random.permutation(len(CALLS)).tolist()


def fed(g, shape, values):
    """An input with one of the `values` in each call."""
    left = list(values)
    return g.input(shape, make=lambda _: left.pop(0))


def long_tensor(g):
    """Its first axis alone has more elements than the importer follows as expressions."""
    rest = [g.extent(g.pick(1, 2, 4)) for _ in range(g.between(0, 2))]
    length = g.between(65, 200)
    return g.input([g.pick(length, (length, g.between(65, 200), length)), *rest], g.pick(g.float, g.float, *NUMBERS))


def mask_of_few(g, x):
    lengths = [len(array) for array in x.arrays]
    return fed(g, x.shape[:1], (g.random.permutation(n) < count for n, count in zip(lengths, counts(g), strict=True)))


def with_an_axis_that_may_be_one(g):
    shape = [g.pick(2, 3, 70), g.extent(5)][: g.between(1, 2)]
    axis = g.between(0, len(shape))
    shape.insert(axis, g.pick((1, 2, 1), (2, 1, 2), (1, 0, 1)))
    return g.input(shape), axis


def read_whatever_its_rank(g, y):
    for _ in range(g.between(0, 3)):
        y = g.pick(
            lambda y: g.node("Abs", y),
            lambda y: g.node("Max", y, g.constant(g.pick(0, [1]), y.dtype)),
            lambda y: g.node("Add", y, y),
            lambda y: g.node("Transpose", y),
            lambda y: g.node("Unsqueeze", y, g.integers(g.pick(0, -1))),
            lambda y: g.node("Squeeze", y),
            lambda y: g.node("Expand", y, g.node("Shape", y)),
            lambda y: g.node("Concat", *[g.node("Unsqueeze", y, g.integers(0))] * 2, axis=0),
        )(y)
    return g.pick(
        lambda: g.node("Reshape", y, g.integers(-1)),
        lambda: g.node("Flatten", y, axis=0),
        lambda: g.node("ReduceMax", y, keepdims=0),
        lambda: g.node("Shape", y),
        lambda: g.node("Add", y, g.constant(np.ones([1] * 5), y.dtype)),
        lambda: g.any(),  # Nothing reads it, so it is an output.
    )()


def of_several_ranks(make):
    def step(g):
        with g.ranks_varying():
            return read_whatever_its_rank(g, make(g))

    return step


@of_several_ranks
def squeeze_what_was_found(g):
    x = long_tensor(g)
    return g.node("Gather", x, g.node("Squeeze", g.node("NonZero", mask_of_few(g, x))))


@of_several_ranks
def squeeze_any(g):
    return g.node("Squeeze", with_an_axis_that_may_be_one(g)[0] if g.chance(0.6) else g.any(NUMBERS))


@of_several_ranks
def squeeze_what_data_shaped(g):
    x = long_tensor(g)
    sizes = fed(g, [2], (np.int64(g.pick([1, -1], [-1, 1], [len(array), -1])) for array in x.arrays))
    g.inputs[sizes.name] = [2]  # Of an unknown length, it would be structure.
    return g.node("Squeeze", g.node("Reshape", x, sizes))


def either(g, chosen, *makers):
    branches = {}
    for name, make in zip(("then_branch", "else_branch"), makers, strict=True):
        with g.scope() as nodes:
            branches[name] = body(g, nodes, [], [make()])
    return g.node("If", chosen, **branches)


@of_several_ranks
def squeeze_if_one(g):
    """As TorchScript writes `squeeze(axis)`, but a step must be valid in every call."""
    x, axis = with_an_axis_that_may_be_one(g)
    is_one = g.node("Equal", g.node("Gather", g.node("Shape", x), g.integers(axis)), g.integers(1))
    return either(g, is_one, lambda: g.node("ReduceMax", x, g.integers(axis), keepdims=0), lambda: x)


@of_several_ranks
def branch_on_data(g):
    x = long_tensor(g) if g.chance(0.5) else g.any(NUMBERS, range(1, 5))
    if g.chance(0.6):
        found = g.node("ReduceSum", g.node("Cast", mask_of_few(g, long_tensor(g)), to=TensorProto.INT64), keepdims=0)
        chosen = g.node("Equal", found, g.constant(g.between(0, 2)))
    else:
        chosen = condition(g)
    makers = [
        lambda: x,
        lambda: g.node("Unsqueeze", x, g.integers(g.axis(x))),
        lambda: g.node("ReduceMax", x, g.integers(g.axis(x)), keepdims=0),
        lambda: g.node("Reshape", x, g.integers(-1)),
    ]
    return either(g, chosen, g.pick(*makers), g.pick(*makers))


def loop_over(g, trips, start, advance):
    """The last state, of a loop that does not declare its shape."""
    with g.scope() as nodes:
        trip, goes_on = (g.value([np.array(first)] * len(CALLS)) for first in (0, True))
        state = g.value(start.arrays)
        results = [g.node("Identity", goes_on), advance(trip, state)]
    ports = [declare(trip.name, trip.dtype, []), declare(goes_on.name, bool, []), declare(state.name, state.dtype)]
    graph = helper.make_graph(nodes, f"body{next(g.names)}", ports, [declare(x.name, x.dtype) for x in results])
    return g.node("Loop", trips, g.constant(True), start, body=graph)


@of_several_ranks
def gain_rank(g):
    x = long_tensor(g)
    start = g.constant(g.pick(1, [1]), x.dtype)

    def advance(trip, state):
        return g.node(g.pick("Add", "Max"), state, g.node("Gather", x, trip) if g.chance(0.5) else x)

    return loop_over(g, fed(g, [], counts(g)), start, advance)


def resize_as_it_runs(g):
    x = g.any(FLOATS, [4], lambda x: min(x.least(2), x.least(3)) >= 2)
    mode = {"mode": g.pick("nearest", "linear"), "coordinate_transformation_mode": g.pick("half_pixel", "asymmetric")}
    if g.chance(0.7):
        scales = fed(g, [4], (np.float32([1, 1, g.pick(0.5, 1, 2, 3), g.pick(1, 1.5, 2)]) for _ in CALLS))
        return g.node("Resize", x, None, scales, **mode)

    def advance(trip, state):
        more = g.node("Mul", g.node("Cast", trip, to=type_code(np.float32)), g.constant([0, 0, 1, 0.5], np.float32))
        return g.node("Resize", state, None, g.node("Add", more, g.constant([1, 1, 1, 1.5], np.float32)), **mode)

    return loop_over(g, fed(g, [], counts(g)), x, advance)


def slice_some_axes(g):
    """The number of bounds changes from call to call."""
    x = g.any(ranks=range(2, 7))
    lengths = (g.between(1, x.rank), g.between(1, x.rank), g.between(1, x.rank))
    require(len(set(lengths)) > 1)
    starts, ends = (
        g.input([lengths], make=lambda shape, low=low: g.random.integers(low, low + 3, shape)) for low in (0, 2)
    )
    return g.node("Slice", x, starts, ends)


def skip_an_empty_cache(g):
    x = g.any(NUMBERS, range(2, 6))
    axis = g.between(1, x.rank - 1)
    batch = tuple(len(array) + (call == 1) for call, array in enumerate(x.arrays))
    past = g.input([batch, *x.shape[1:axis], (3, 0, 3), *x.shape[axis + 1 :]], x.dtype)
    require(x.arrays[1].size)
    return g.node("Concat", past, x, axis=axis)


STEPS = [
    *[squeeze_what_was_found, branch_on_data] * 2,
    *[squeeze_any, squeeze_what_data_shaped, squeeze_if_one],
    *[gain_rank, resize_as_it_runs, slice_some_axes, skip_an_empty_cache],
]
