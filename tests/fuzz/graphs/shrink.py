"""Makes a failing case small, by trying smaller ones for as long as they fail too."""

import time
from dataclasses import replace

MOST_SECONDS = 60


def pruned(case):
    """Without whatever no output needs."""
    nodes = [node for node in case.nodes if case.needed.intersection(node.output)]
    inputs = {name: shape for name, shape in case.inputs.items() if name in case.needed}
    return replace(
        case, nodes=nodes, inputs=inputs, feeds=[{name: feeds[name] for name in inputs} for feeds in case.feeds]
    )


def fed_instead(case, nodes, values):
    """The case with the results of `nodes` as inputs."""
    names = [name for node in nodes for name in node.output]
    shapes = {name: zip(*(known[name].shape for known in values), strict=True) for name in names}
    inputs = {name: [sizes[0] if len(set(sizes)) == 1 else None for sizes in shapes[name]] for name in names}
    return replace(
        case,
        nodes=[node for node in case.nodes if node not in nodes],
        inputs=case.inputs | inputs,
        outputs=[name for name in case.outputs if name not in names],
        feeds=[feeds | {name: known[name] for name in names} for feeds, known in zip(case.feeds, values, strict=True)],
    )


def smaller(case):
    """Candidates, the boldest first."""
    if pruned(case).size() < case.size():
        yield pruned(case)
    if len(case.feeds) > 1:
        yield from (replace(case, feeds=[feeds]) for feeds in case.feeds)
    if len(case.outputs) > 1:
        yield from (pruned(replace(case, outputs=[name])) for name in case.outputs)
        yield from (pruned(replace(case, outputs=[n for n in case.outputs if n != name])) for name in case.outputs)
    values = [case.stepwise(feeds) for feeds in case.feeds]
    for node in reversed(case.nodes[:-1]):
        yield pruned(fed_instead(case, [node], values))
    for node in case.nodes[:-1]:
        yield from (pruned(replace(case, outputs=[name])) for name in node.output)
    if len(case.feeds) == 1:
        fixed = {name: list(array.shape) for name, array in case.feeds[0].items()}
        yield from (replace(case, inputs=case.inputs | {n: fixed[n]}) for n in fixed if case.inputs[n] != fixed[n])


def shrink(case, fails):
    """Settles for what it has after a while, as a try at a hang takes long."""
    deadline = time.monotonic() + MOST_SECONDS
    while simpler := next((c for c in smaller(case) if c.outputs and time.monotonic() < deadline and fails(c)), None):
        case = simpler
    return case
