"""Runs a graph node by node, with as much random noise at each step as docs/numerics.md allows there."""

import numpy as np

from . import sums
from .builder import BF16, FLOATS, HALVES, largest
from .case import CONTROL, attributes_of, evaluate
from .liberties import EXTREMES, MOVES, NEVER_ROUND, ROUND_ONCE, has_both_zeros, is_below_normal, is_whole
from .sums import CONTRACTIONS, SUMS
from .unrolling import Unrolling

# Several times the error of one step, over its result's size.
NOISE = dict(zip(FLOATS, (4e-6, 1e-13, 2**-9, 2**-6), strict=True))
# The contract's bound on a sum's error, over the magnitudes of its terms.
BOUND = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-12}
# A result is excused by noise that moves it half as far, so all noise is half of what is allowed.
MARGIN = 2
# It makes a sum one of f64, and keeps that from overflowing.
SHRINKING = np.float64(2**-256)
MOST_SEARCH_STEPS = 5
# Below this, 1 / (1 + exp(-x)) may be 0 in f32.
LEAST_OF_SIGMOID = -88

QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
RECURRENT = {"RNN", "GRU", "LSTM"}
# ONNX's definitions of these round a step inside them to the operands' type.
ROUND_INSIDE = {"Attention", "LayerNormalization", "RMSNormalization", "Softmax", "LogSoftmax"}
# These add 1 to something on the way, so a small result has the error of a 1.
THROUGH_ONE = RECURRENT | {"LogSoftmax", "ReduceLogSumExp"}


def sum_type(dtype):
    return FLOATS[0] if dtype in HALVES else dtype


def widened(array):
    """Each operator on 16-bit floats computes in f32, and rounds once."""
    return array if array is None else array.astype(sum_type(array.dtype), copy=False)


def in_any_order(count, dtype):
    """What two plain sums of that many terms can differ by, over the terms' magnitudes."""
    return min(BOUND[dtype], (count + 2) * float(np.finfo(dtype).eps))


def sizes(array):
    """As f64, and 0 for what is not finite."""
    magnitudes = np.abs(array.astype(float))
    return np.where(magnitudes < np.inf, magnitudes, 0)


def signed_parts(array):
    """The sizes of the positive elements and those of the negative ones."""
    return [np.where(is_kept, sizes(array), 0).astype(array.dtype) for is_kept in (array > 0, array < 0)]


def unbounded(total, scaled_by):
    """What a sum would be if nothing overflowed. `scaled_by(k)` gives it with each term times k."""
    wide = total.astype(np.longdouble)
    if np.isfinite(total).all():
        return wide
    return np.where(np.isfinite(total), wide, scaled_by(SHRINKING).astype(np.longdouble) / SHRINKING)


class NoisyRun(Unrolling):
    """Each call of `sample` is one way in which the compiler might have rounded."""

    def __init__(self, liberties):
        self.liberties, self.case, self.mode = liberties, liberties.case, liberties.mode
        self.random = np.random.default_rng(0)
        self.strength, self.kept, self.stopping_at_zero = 1, set(), set()
        self.likely_wide = liberties.likely_wide
        self.divisors = {node.input[-1] for node in self.case.nodes if node.op_type in ("Div", "Reciprocal")}

    def sample(self, number, names):
        """The values of those names, and of what they are made from."""
        # Mild noise comes nearer to a pole than strong noise does.
        self.strength = 10 ** self.random.uniform(-5, 0) if number % 3 == 2 else 1
        # Most often the compiler keeps the likely 16-bit values in f32, and that explains nearly all without noise.
        self.kept = self.likely_wide
        if number % 5 >= 3:
            share = self.random.uniform(0, 0.6)
            self.kept = self.kept ^ {n for n in sorted(self.liberties.may_stay_wide) if self.random.random() < share}
        self.strength *= number > 0 or not self.liberties.may_stay_wide
        # A value that stops at zero keeps its readers from crossing it, so divisors also get samples to themselves.
        stopping = {1: self.divisors, 3: self.liberties.rounded}.get(number % 4, set())
        self.stopping_at_zero = stopping & self.liberties.rounded & self.liberties.values.keys()
        wanted = self.case.needed_for(names) & self.liberties.inexact
        values = dict(self.liberties.values)
        return self.run([node for node in self.case.nodes if wanted.intersection(node.output)], values)

    def guess_what_stayed_wide(self, actual):
        """Among the choices that are allowed. One rounding in a chain shows, so the search starts with none."""
        candidates = self.liberties.may_stay_wide & self.case.needed_for(actual)

        def misses(wide):
            self.likely_wide = wide
            values = self.sample(0, actual)
            return sum(
                (values[name] != x).sum() if values[name].shape == x.shape else x.size for name, x in actual.items()
            )

        wide, fewest = candidates, misses(candidates)
        for _ in range(MOST_SEARCH_STEPS if candidates else 0):
            count, name = min((misses(wide ^ {name}), name) for name in sorted(candidates))
            if count >= fewest:
                break
            wide, fewest = wide ^ {name}, count
        likely = self.liberties.likely_wide
        self.likely_wide = wide if fewest < misses(likely) else likely

    def run(self, nodes, values):
        for node in nodes:
            values.update(zip(node.output, self.step(node, values), strict=True))
            if node.output[0] in self.stopping_at_zero:
                values[node.output[0]] = self.stopped_at_zero(node, values)
        return values

    def stopped_at_zero(self, node, values):
        """What noise has carried past or off zero might be on it, which is a pole or a tie that chance would miss."""
        truth, result = self.liberties.values, values[node.output[0]]
        if node.op_type == "Equal" and self.case.dtypes[node.input[0]] in FLOATS:
            (a, b), (true_a, true_b) = ([known[name] for name in node.input] for known in (values, truth))
            return result | ((a < b) != (true_a < true_b))
        if result.dtype not in FLOATS:
            return result
        has_crossed = (np.sign(result) * np.sign(truth[node.output[0]]) <= 0) & (result != 0)
        return self.either_zero(np.where(has_crossed, np.zeros_like(result), result)) if has_crossed.any() else result

    def step(self, node, values):
        if node.op_type in CONTROL:
            return self.unroll(node, values)
        operands = [values.get(name) for name in node.input]
        dtype = self.case.dtypes[node.output[0]]
        is_rounded = node.output[0] in self.liberties.rounded and node.op_type not in NEVER_ROUND | EXTREMES
        if is_rounded and node.op_type in QUANTISERS:  # A zero point may be added early.
            reach = 32 * largest(operands[1]) if operands[1:] else largest(operands[0]) / 8
            operands[0] = self.shake(operands[0], NOISE[operands[0].dtype] * (sizes(operands[0]) + reach))
        if node.op_type == "Cast" and not self.liberties.converts(node):
            results = operands
        elif is_rounded and dtype in FLOATS:
            results = self.compute(node, list(map(widened, operands)))
        elif node.op_type in CONTRACTIONS and dtype in FLOATS:
            left, right, bias = self.factors_and_bias(node, list(map(widened, operands)))
            results = [sums.products(node, left, right) + bias]
        else:
            reads_kept = any(name and values[name].dtype != self.case.dtypes[name] for name in node.input)
            results = self.evaluate(node, list(map(widened, operands)) if reads_kept else operands)
        if dtype in FLOATS and (
            node.op_type in CONTRACTIONS or (node.op_type in EXTREMES and has_both_zeros(operands[0]))
        ):
            results = map(self.either_zero, results)
        if node.op_type == "Sigmoid" and dtype != np.float64 and self.random.random() < 0.5:
            results = [np.where(operands[0].astype(float) < LEAST_OF_SIGMOID, x * 0, x) for x in results]
        if self.liberties.may_flush(node) and self.random.random() < 0.5:
            results = [np.where(is_below_normal(x), x * 0, x) for x in results]
        return [self.kept_or_rounded(node, name, x) for name, x in zip(node.output, results, strict=True)]

    def kept_or_rounded(self, node, name, result):
        """All readers of a 16-bit float get the same number."""
        is_kept = name in (self.liberties.may_stay_wide if node.op_type in MOVES else self.kept)
        return result if is_kept else result.astype(self.case.dtypes[name], copy=False)

    def evaluate(self, node, operands):
        truth = self.liberties.values
        is_as_before = all(x is truth.get(name) for name, x in zip(node.input, operands, strict=True))
        if is_as_before and node.output[0] in truth:
            return [truth[name] for name in node.output]
        return evaluate(node, operands, self.case.constants)

    # Arithmetic, in f32 or f64

    def compute(self, node, operands):
        if node.op_type in CONTRACTIONS:
            return [self.contract(node, operands)]
        if node.op_type in SUMS:
            return [self.add(node, operands)]
        if node.op_type in ROUND_ONCE | {"DequantizeLinear"}:
            return [self.round(x) for x in self.evaluate(node, operands)]
        return self.formula(node, operands)

    def flushed(self, factors):
        """Denormal factors may count as zero."""
        if not self.mode.rewrites:
            return factors
        least = np.finfo(factors[0].dtype).tiny
        return [np.where(np.abs(x) < least, 0, x) if self.random.random() < 0.5 else x for x in factors]

    def overflowed(self, result, rising, falling, at_best):
        """Given the totals of a sum's positive and negative terms. If one overflows, the order decides whether the sum
        does, or is `at_best`. NaN takes both. An infinite term counts as an overflow that no order avoids."""
        must_rise, must_fall = at_best == np.inf, at_best == -np.inf
        up, down = np.isinf(rising) | must_rise, np.isinf(falling) | must_fall
        outcome = self.random.integers(4, size=result.shape if self.random.random() < 0.5 else ())
        is_possible = np.choose(outcome, (up & ~must_fall, down & ~must_rise, up & down, up | down)) & ~np.isnan(
            at_best
        )
        return np.where(
            is_possible, np.choose(outcome, (np.inf, -np.inf, np.nan, at_best)).astype(result.dtype), result
        )

    def factors_and_bias(self, node, operands):
        return *self.flushed(operands[:2]), sums.bias(node, operands)

    def contract(self, node, operands):
        left, right, bias = self.factors_and_bias(node, operands)
        dtype, expanded = left.dtype, sizes(left) + self.liberties.merged_shift(node)
        if self.mode.narrows_factors and dtype == np.float32:
            left, right = self.shake(left, NOISE[BF16] * expanded), self.shake(right, NOISE[BF16] * sizes(right))
        result = sums.products(node, left, right) + bias
        weights = sizes(right).astype(dtype)
        terms = sums.products(node, expanded.astype(dtype), weights)
        if not terms.all():  # Terms that underflow are not zeros.
            is_factor = (left != 0) | self.liberties.merged_underflows(node, left.shape)
            has_terms = sums.products(node, is_factor.astype(dtype), (right != 0).astype(dtype)) != 0
            terms = np.where(has_terms, np.maximum(terms, np.finfo(dtype).smallest_subnormal), terms)
        count = sums.term_count(node, operands, result)
        share = BOUND[dtype] if self.liberties.may_transform(node) else in_any_order(count, dtype)
        all_terms = unbounded(terms, lambda k: sums.products(node, expanded * k, sizes(right)))
        noisy = self.total(result, share, all_terms, count, sizes(bias))
        if np.isinf(terms).any():
            (plus, minus), (gain, loss) = signed_parts(left), signed_parts(right)
            rising = sums.products(node, plus, gain) + sums.products(node, minus, loss)
            falling = sums.products(node, plus, loss) + sums.products(node, minus, gain)
            at_best = unbounded(result, lambda k: sums.products(node, left * k, right.astype(float)) + bias * k)
            at_best = self.total(at_best, share, all_terms, count, sizes(bias))
            # A scale that follows may shrink the expanded terms.
            if self.liberties.may_transform(node) and self.random.random() < 0.5:
                at_best *= SHRINKING
            noisy = self.overflowed(noisy, rising, falling, at_best)
        if self.mode.narrows_factors or self.case.dtypes[node.output[0]] in HALVES or not is_whole(right):
            return noisy
        # An element whose own terms are whole is exact, whatever its neighbours' are.
        fractions = sums.products(node, (left != np.round(left)).astype(dtype), weights)
        is_exact = (fractions == 0) & (bias == np.round(bias)) & (np.abs(terms) + sizes(bias) < 2**22)
        return np.where(is_exact & (expanded == sizes(left)).all(), result, noisy)

    def add(self, node, operands):
        (result,) = self.evaluate(node, operands)
        magnitudes = [sizes(x).astype(x.dtype) if x.dtype in FLOATS else x for x in operands]
        (terms,) = evaluate(node, magnitudes, self.case.constants)
        count = sums.term_count(node, operands, result)

        def scaled_sum(arrays):
            return lambda k: evaluate(node, [x * k if x.dtype in FLOATS else x for x in arrays], self.case.constants)[0]

        share, all_terms = in_any_order(count, result.dtype), unbounded(terms, scaled_sum(magnitudes))
        noisy = self.total(result, share, all_terms, count)
        if not np.isinf(terms).any():
            return noisy
        sides = zip(*(signed_parts(x) if x.dtype in FLOATS else (x, x) for x in operands), strict=True)
        rising, falling = (evaluate(node, side, self.case.constants)[0] for side in sides)
        at_best = self.total(unbounded(result, scaled_sum(operands)), share, all_terms, count)
        return self.overflowed(noisy, rising, falling, at_best)

    def total(self, result, share, terms, count, bias=0):
        """A sum of zeros stays zero."""
        flushed = np.where(terms > 0, count * float(np.finfo(result.dtype).tiny), 0)
        return self.shake(result, sizes(share * terms) + share * bias + flushed)

    def formula(self, node, operands):
        """An operator of several steps, or a function. Noise on its operands stands for that of the early steps."""
        dtype = sum_type(self.case.dtypes[node.output[0]])
        share = NOISE[dtype]
        if node.op_type in RECURRENT | {"Attention"}:
            share = NOISE[BF16] if self.mode.narrows_factors else BOUND[dtype]
        if node.op_type in ROUND_INSIDE:
            share = max(share, NOISE[self.case.dtypes[node.output[0]]])
        data = 1 if node.op_type in ("Resize", "RoiAlign", "Pow") else len(operands)
        operands[:data] = [
            self.shake(x, share * sizes(x)) if x is not None and x.dtype in FLOATS else x for x in operands[:data]
        ]
        if node.op_type == "Attention":  # Its scores are a product like any other.
            operands[:2] = self.flushed(operands[:2])
        elif node.op_type in RECURRENT:
            operands[:3] = self.overflowed_steps(*operands[:2]), *self.flushed(operands[1:3])
        results = list(self.evaluate(node, operands))
        if node.op_type == "Attention":
            keys = sizes(operands[1]).repeat(operands[0].shape[1] // max(operands[1].shape[1], 1), 1)
            terms = (sizes(operands[0]) @ keys.swapaxes(2, 3)).max(3, keepdims=True, initial=0).astype(dtype)
            results[0] = self.overflowed(results[0], terms, terms, 0)
        elif node.op_type in ("InstanceNormalization", "LayerNormalization") and self.random.random() < 0.5:
            # If the sum for the mean overflows, as its order may decide, the whole row is NaN.
            first = attributes_of(node).get("axis", -1) if node.op_type == "LayerNormalization" else 2
            axes = tuple(range(first % operands[0].ndim, operands[0].ndim))
            results[0] = np.where(
                np.isinf(sizes(operands[0]).sum(axes, keepdims=True).astype(dtype)), np.nan, results[0]
            )
        # The formula of a function may give 0 for a denormal.
        cancelled = self.cancelled(node, operands, share) + 4 * float(np.finfo(dtype).tiny) / NOISE[dtype]
        summed = in_any_order(sums.term_count(node, operands, results[0]), dtype)
        more = (summed + share * (node.op_type in ROUND_INSIDE)) / NOISE[dtype]
        return [self.round(result, cancelled + more * sizes(result)) for result in results]

    def overflowed_steps(self, x, weights):
        """Where the terms of a step's gate overflow both ways, their order decides between NaN and either end."""
        (plus, minus), (gain, loss) = signed_parts(x), signed_parts(np.concatenate(weights).T)
        rises, falls = np.isinf(plus @ gain + minus @ loss), np.isinf(plus @ loss + minus @ gain)
        overflows = (rises & falls).any(-1, keepdims=True)
        return np.where(overflows, x * self.random.choice((1, 2**-40, -(2**-40), np.nan)), x).astype(x.dtype)

    def cancelled(self, node, operands, share):
        """The size of what may have cancelled in the last steps of a formula."""
        x = operands[0]
        match node.op_type:
            case "Gelu":  # In 1 + erf(x).
                return np.minimum(sizes(x), 8) / 4
            case "Resize" | "RoiAlign":
                return sizes(evaluate(node, [sizes(x).astype(x.dtype), *operands[1:]], self.case.constants)[0])
            case "Attention":
                values = sizes(operands[2]).astype(x.dtype)
                terms = sizes(evaluate(node, [*operands[:2], values, *operands[3:]], self.case.constants)[0])
                return terms * share / NOISE[x.dtype]
            case "MatMulNBits":  # A code and its zero point may be summed apart.
                return sizes(x).sum(-1, keepdims=True) * largest(operands[2]) * 2 ** attributes_of(node)["bits"] / 4
            case "InstanceNormalization":
                return sizes(operands[2]).reshape(-1, *[1] * (x.ndim - 2))
        return float(node.op_type in THROUGH_ONE)

    # Noise

    def shake(self, array, allowed):
        """Moves each element by up to its share of what is `allowed`, and leaves the rest bit for bit."""
        exact = array if array.dtype == np.longdouble else array.astype(float)  # An unbounded sum may not fit f64.
        reach, kind = allowed * (self.strength / MARGIN), self.random.random()
        if kind < 0.2:  # A scale that has been rounded moves all elements the same way.
            moved = exact + np.where(array < 0, -1, 1) * self.random.choice((-1, 1)) * reach
        elif kind < 0.3:  # Near values may round to one, which is a tie that chance would miss.
            grid, phase = 2 * 2 ** np.floor(np.log2(reach)), self.random.random()
            moved = np.where(reach > 0, (np.round(exact / grid + phase) - phase) * grid, exact)
        else:
            moved = exact + np.clip(self.random.uniform(-3, 3, array.shape), -1, 1) * reach
        return np.where(allowed > 0, moved.astype(array.dtype), array)

    def round(self, result, cancelled=0):
        return self.shake(result, NOISE[result.dtype] * (sizes(result) + cancelled))

    def either_zero(self, array):
        is_zero = array == 0
        return np.where(is_zero & (self.random.random(array.shape) < 0.5), -array, array) if is_zero.any() else array
