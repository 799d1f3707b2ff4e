"""Tells a wrong result from a differently rounded one.

What docs/numerics.md calls exact must match bit for bit. Anything else must be close, or else within what rounding can
do to it: the graph is interpreted again with noise at each step that may round, which shows the elements that lie near
a tie, a pole or a cancellation.
"""

import time
from functools import partial

import numpy as np

import isomorph
from isomorph.testing import interpret

from .builder import FLOATS
from .noise import NOISE, NoisyTwin, OverflowTwin, inexact_values

MOST_SAMPLES = 300
MOST_CPU_SECONDS = 15


@np.errstate(all="ignore")
def distance(actual, expected):
    """For each element; infinite where one is a number and the other not."""
    if expected.dtype == object:
        return np.where(actual == expected, 0, np.inf)
    wide = np.longdouble if expected.dtype.kind in "iu" else float
    a, b = actual.astype(wide), expected.astype(wide)
    gap = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gap)


def closeness(expected):
    """The error that needs no explaining."""
    if expected.dtype not in FLOATS:
        return 0
    sizes = np.nan_to_num(np.abs(expected.astype(float)), posinf=0)
    return NOISE[expected.dtype] * (sizes + sizes.sum() / max(sizes.size, 1))


@np.errstate(all="ignore")
def complaint(case, feeds, actual, expected, narrows_factors=False):
    """What is wrong with the outputs `actual`, or None."""
    inexact = inexact_values(case)
    unexplained = {}
    for name in case.outputs:
        ours, true = actual[name], expected[name]
        if (ours.dtype, ours.shape) != (true.dtype, true.shape):
            return f"{name} is {ours.dtype}{list(ours.shape)}, not {true.dtype}{list(true.shape)}"
        excess = distance(ours, true) - (closeness(true) if name in inexact else 0)
        if name not in inexact and true.dtype in FLOATS:
            excess = np.where((true == 0) & (np.signbit(ours) != np.signbit(true)), np.inf, excess)
        if (excess > 0).any():
            if name not in inexact:
                return describe(name, ours, true, excess)
            unexplained[name] = excess

    for reach in reaches(case, feeds, expected, narrows_factors) if unexplained else []:
        unexplained = {name: np.where(excess <= reach(name), 0, excess) for name, excess in unexplained.items()}
        unexplained = {name: excess for name, excess in unexplained.items() if (excess > 0).any()}
        if not unexplained:
            break
    return next((describe(name, actual[name], expected[name], excess) for name, excess in unexplained.items()), None)


def reaches(case, feeds, expected, narrows_factors):
    """For one sample after another, a function that gives the error that it excuses in an output."""
    noisy, overflowing = NoisyTwin(case, narrows_factors).model(), OverflowTwin(case).model()
    deadline = time.process_time() + MOST_CPU_SECONDS
    for sample in range(MOST_SAMPLES):
        if time.process_time() > deadline:
            return
        is_noisy = sample % 8 < 7
        try:
            outputs = interpret(noisy if is_noisy else overflowing, feeds, seed=sample)
        except isomorph.Error as error:
            if error.code == "unsupported":  # The twin itself is at fault.
                raise
            continue  # An index or a divisor has become invalid.
        yield partial(excused, outputs, expected, 2 if is_noisy else np.inf)


def excused(outputs, expected, factor, name):
    return distance(outputs[name], expected[name]) * factor


def describe(name, actual, expected, excess):
    at = tuple(map(int, np.unravel_index(np.argmax(excess), np.shape(excess))))
    return f"{name}{list(at)} is {actual[at]}, not {expected[at]} ({(excess > 0).sum()} of {actual.size} are wrong)"
