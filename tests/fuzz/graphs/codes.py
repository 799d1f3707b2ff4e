"""A second judgement for quantised graphs, in which a tie that goes the other way can set off a chain of others.

Noise seldom repeats such a chain. So the compiled codes are exposed, and if that changes no output, each stretch
between two roundings is judged from the codes that it was really given.
"""

from dataclasses import replace

import onnx

import isomorph

from .liberties import Mode
from .rounding import complaint, distance


def cut_at(case, given):
    """Each of the `given` codes is fed to its readers, and what its node makes is an output beside it."""
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in case.nodes]
    made = {name: f"{name}_made" for name in given}
    for node in nodes:
        node.output[:] = [made.get(name, name) for name in node.output]
    return replace(
        case,
        nodes=nodes,
        inputs=case.inputs | {name: codes.shape for name, codes in given.items()},
        outputs=[name for name in case.outputs if name not in made] + list(made.values()),
        dtypes=case.dtypes | {made[name]: case.dtypes[name] for name in given},
    )


def is_right_between_roundings(case, options, feeds, actual):
    names = [node.output[0] for node in case.nodes if node.op_type == "QuantizeLinear"]
    if not names:
        return False
    exposed = isomorph.compile(case.model(), outputs=list(dict.fromkeys(case.outputs + names)), **options).run(feeds)
    if any(
        exposed[name].shape != array.shape or distance(exposed[name], array).any() for name, array in actual.items()
    ):
        return False
    codes = {name: exposed[name] for name in names}
    cut, given = cut_at(case, codes), feeds | codes
    outputs = exposed | {f"{name}_made": exposed[name] for name in names}
    return not complaint(cut, outputs, cut.stepwise(given), Mode.of(options))
