"""The case that a seed stands for."""

import numpy as np

from .builder import CALLS, F32, Builder
from .case import Case, reads, walk
from .steps import control, elementwise, exacting, images, movement, open_shapes, quantized, rows

FEWEST_NODES, MOST_NODES = 5, 40
MOST_EXACTING_NODES = 12  # Their kernels are slow to compile, and seldom meet.

# How often each kind of graph draws from each family of steps.
FAMILIES = (elementwise, movement, images, rows, quantized, control, exacting, open_shapes)
THEMES = {
    "anything": (4, 4, 2, 2, 1, 1, 1, 1),
    "images": (3, 3, 7, 1, 0, 0, 0, 0),
    "rows": (3, 3, 0, 6, 0, 0, 0, 0),
    "quantised": (1, 2, 1, 0, 7, 0, 0, 0),
    "formulas": (6, 5, 0, 1, 0, 0, 0, 0),
    "views": (2, 8, 1, 1, 0, 0, 0, 0),
    "control": (4, 4, 1, 1, 0, 4, 0, 1),
    "exacting": (1, 1, 0, 0, 0, 0, 4, 0),
    "open shapes": (2, 2, 1, 1, 0, 1, 0, 5),
}


def drawn_from(family):
    return lambda g: g.pick(*family.STEPS)(g)


def options(g):
    """A generator plans for a number of lanes on any host."""
    lanes = g.pick(4, 8, 8, 16, 16, 16)
    precision = "bf16" if lanes == 16 and g.chance(0.15) else "f32"
    return {"target": f"host/lanes={lanes}", "precision": precision, "threads": g.pick(1, 1, 3)}


@np.errstate(all="ignore")
def generate_with_values(seed):
    """The case, and for each call what `Case.stepwise` would give."""
    g = Builder(seed)
    theme = g.pick(*THEMES)
    g.float = F32[0] if theme == "quantised" else g.float
    g.steps = [drawn_from(family) for family, count in zip(FAMILIES, THEMES[theme], strict=True) for _ in range(count)]
    wanted = g.pick(g.between(FEWEST_NODES, 15), g.between(FEWEST_NODES, MOST_NODES))
    wanted = min(wanted, MOST_EXACTING_NODES) if theme == "exacting" else wanted
    while len(list(walk(g.nodes))) < wanted:
        g.grow(MOST_NODES)

    read = {name for node in g.nodes for name in reads(node)}
    made = [g.values[name] for node in g.nodes for name in node.output]
    # A few values are outputs though others read them, and a few are dead.
    outputs = [x.name for x in made if x.is_tame() and g.chance(0.04 if x.name in read else 0.9)] or [made[-1].name]
    inputs = {name: shape for name, shape in g.inputs.items() if name in read}
    case = Case(
        nodes=g.nodes,
        inputs=inputs,
        outputs=outputs,
        constants=g.constants,
        dtypes={name: x.dtype for name, x in g.values.items()},
        feeds=[{name: g.values[name].arrays[call] for name in inputs} for call in CALLS],
        options=options(g),
    )
    outermost = [*inputs, *(x.name for x in made)]
    return case, [{name: g.values[name].arrays[call] for name in outermost} for call in CALLS]


def generate(seed):
    return generate_with_values(seed)[0]
