"""Tells a wrong result from a differently rounded one.

What docs/numerics.md calls exact must match bit for bit. Any other element must be within a few last bits, or else
within what rounding can do to it: the graph is run again with the noise that each step is allowed. No element is
forgiven for the size of its neighbours.
"""

import time

import numpy as np

import isomorph

from .builder import FLOATS
from .liberties import Liberties
from .noise import MARGIN, NOISE, NoisyRun, sizes, sum_type

MOST_SAMPLES = 300
SAMPLES_BEFORE_SEARCH = 40
MOST_CPU_SECONDS = 15


@np.errstate(all="ignore")
def distance(actual, expected):
    """For each element; infinite where one is a number and the other not."""
    if expected.dtype == object:
        return np.where(actual == expected, 0, np.inf)
    wide = np.longdouble if expected.dtype.kind in "iu" else float
    a, b = actual.astype(wide), expected.astype(wide)
    gap = np.abs(a - b)
    if not np.isnan(gap).any():
        return gap
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


@np.errstate(all="ignore")
def complaint(case, actual, expected, mode):
    """What is wrong with the outputs `actual`, or None. `expected` has every value of the call, the feeds too."""
    for name in case.outputs:
        ours, true = actual[name], expected[name]
        if (ours.dtype, ours.shape) != (true.dtype, true.shape):
            return f"{name} is {ours.dtype}{list(ours.shape)}, not {true.dtype}{list(true.shape)}"
    differing = [name for name in case.outputs if actual[name].tobytes() != expected[name].tobytes()]
    if not differing:
        return None

    liberties, unexplained = Liberties(case, expected, mode), {}
    for name in differing:
        ours, true = actual[name], expected[name]
        excess = distance(ours, true)
        if name in liberties.rounded and true.dtype in FLOATS:
            excess = np.where(excess <= NOISE[sum_type(true.dtype)] * sizes(true), 0, excess)
        elif name not in liberties.inexact and true.dtype in FLOATS:
            excess = np.where((true == 0) & (np.signbit(ours) != np.signbit(true)), np.inf, excess)
        if excess.any():
            if name not in liberties.inexact:
                return describe(name, ours, true, excess)
            unexplained[name] = excess

    noisy, deadline = NoisyRun(liberties), time.process_time() + MOST_CPU_SECONDS
    for number in range(MOST_SAMPLES):
        if not unexplained or time.process_time() > deadline:
            break
        try:
            if number == SAMPLES_BEFORE_SEARCH:
                noisy.guess_what_stayed_wide({name: actual[name] for name in unexplained})
            sample = noisy.sample(0 if number == SAMPLES_BEFORE_SEARCH else number, unexplained)
        except isomorph.Error as error:
            if error.code in ("unsupported", "internal"):
                raise
            continue  # An index or a divisor has become invalid.
        for name, excess in unexplained.items():
            unexplained[name] = np.where(excuses(sample[name], actual[name], expected[name], excess), 0, excess)
        unexplained = {name: excess for name, excess in unexplained.items() if excess.any()}
    return next((describe(name, actual[name], expected[name], excess) for name, excess in unexplained.items()), None)


def excuses(sample, actual, expected, excess):
    is_as_far = excess <= MARGIN * distance(sample, expected)
    if expected.dtype not in FLOATS:
        return is_as_far
    # One infinity excuses neither NaN nor the other.
    return is_as_far & (np.isfinite(actual) | (distance(sample, actual) == 0))


def describe(name, actual, expected, excess):
    at = tuple(map(int, np.unravel_index(np.argmax(excess), np.shape(excess))))
    return f"{name}{list(at)} is {actual[at]}, not {expected[at]} ({(excess > 0).sum()} of {actual.size} are wrong)"
