"""A second judgement, for graphs with ties and poles, where one rounding can decide a result or set off a chain.

Noise seldom repeats just that rounding. So the compiled values at such places are exposed, and if that changes no
output, each stretch between two of them is judged from the values that it was really given.
"""

from dataclasses import replace

import numpy as np
import onnx

import isomorph
from isomorph.testing import interpret

from .builder import FLOATS
from .liberties import THRESHOLDS, Mode
from .rounding import complaint, distance

POLES = {"Div", "Reciprocal", "Log", "Sqrt", "Pow", "Tan"}


def cut_at(case, given):
    """Each of the `given` values is fed to its readers, and what its node makes is an output beside it."""
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in case.nodes]
    made = {name: f"{name}_made" for name in given}
    for node in nodes:
        node.output[:] = [made.get(name, name) for name in node.output]
    return replace(
        case,
        nodes=nodes,
        inputs=case.inputs | {name: array.shape for name, array in given.items()},
        outputs=[name for name in case.outputs if name not in made] + list(made.values()),
        dtypes=case.dtypes | {made[name]: case.dtypes[name] for name in given},
        cuts={output: name for name, output in made.items()},
    )


def is_same(a, b):
    if a.shape != b.shape or distance(a, b).any():
        return False
    return a.dtype not in FLOATS or (np.signbit(a) == np.signbit(b))[a == 0].all()


def is_right_between_roundings(case, options, feeds, actual):
    """No `options` stand for the interpreter."""
    nodes = [node for node in case.nodes if case.needed.intersection(node.output)]
    codes = [node.output[0] for node in nodes if node.op_type == "QuantizeLinear"]
    # Exposing a 16-bit float would round it.
    floats = {name for node in nodes for name in node.output if case.dtypes[name] in FLOATS[:2]}
    delicate = [node for node in nodes if node.op_type in (THRESHOLDS | POLES) - {"QuantizeLinear"}]
    operands = [name for node in delicate for name in node.input[node.op_type == "Div" :] if name in floats]
    return any(
        is_right_between(names, case, options, feeds, actual) for names in (codes, operands and codes + operands)
    )


def is_right_between(names, case, options, feeds, actual):
    if not names:
        return False
    wanted = list(dict.fromkeys(case.outputs + names))
    if options is None:
        exposed, mode = interpret(replace(case, outputs=wanted).model(), feeds), Mode()
    else:
        exposed, mode = isomorph.compile(case.model(), outputs=wanted, **options).run(feeds), Mode.of(options)
    if not all(is_same(exposed[name], array) for name, array in actual.items()):
        return False
    values = {name: exposed[name] for name in names}
    cut, given = cut_at(case, values), feeds | values
    outputs = exposed | {f"{name}_made": exposed[name] for name in names}
    return not complaint(cut, outputs, cut.stepwise(given), mode)
