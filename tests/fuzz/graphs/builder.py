"""Grows a graph. Each node is evaluated as it is added, so a step sees real shapes and an invalid one is taken back."""

import itertools
import math
from contextlib import contextmanager
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper, shape_inference

import isomorph

from . import textures
from .case import alone, reads, results_of, walk

FLOATS = tuple(map(np.dtype, (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)))
INTEGERS = tuple(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
NUMBERS = FLOATS + INTEGERS
BOOLS = (np.dtype(bool),)
F32, HALVES, BF16 = FLOATS[:1], FLOATS[2:], FLOATS[3]

# A compiled model is called with plain feeds, then with textured ones of other sizes, then with NaN and the like.
CALLS = range(3)
RESIZED, SPOILT = 1, 2
MOST_ELEMENTS = 60_000
MOST_PRODUCTS = 20_000_000
# Far enough from float16's limit that a wider intermediate cannot decide between a number and infinity.
LARGEST = 2000


class Unfit(Exception):
    """The step does not suit the values that it drew."""


def require(condition):
    if not condition:
        raise Unfit


def largest(array):
    return np.abs(array[np.isfinite(array)].astype(float)).max(initial=0)


def is_moderate(array):
    return array.dtype not in FLOATS or largest(array) <= LARGEST


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: list  # One for each call.

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """An extent is an int, or if it differs between calls, a tuple."""
        return [
            sizes[0] if len(set(sizes)) == 1 else sizes for sizes in zip(*(a.shape for a in self.arrays), strict=True)
        ]

    def has_one_rank(self):
        return all(array.ndim == self.rank for array in self.arrays)

    def fixed(self, axis):
        require(isinstance(self.shape[axis], int))
        return self.shape[axis]

    def least(self, axis):
        return min(array.shape[axis] for array in self.arrays)

    def is_finite(self):
        return all(np.isfinite(array).all() for array in self.arrays)

    def is_tame(self):
        if self.dtype not in FLOATS:
            return self.dtype in INTEGERS + BOOLS
        return all(map(is_moderate, self.arrays if self.dtype == np.float16 else self.arrays[:1]))


def products_in(operator, operands):
    """Roughly, so that a contraction too slow to interpret is not begun."""
    if not any(word in operator for word in ("Conv", "MatMul", "Gemm", "Einsum", "Attention")):
        return 0
    left, right = operands[0].arrays[0], operands[3 if operator.startswith("QLinear") else 1].arrays[0]
    if operator == "Attention":  # The interpreter finds a row's weights anew for each column.
        return left.size * right.shape[2] * operands[2].arrays[0].shape[3]
    return left.size * (right.size // max(left.shape[1], 1) if "Conv" in operator else max(right.shape[-2:]))


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.names = itertools.count()
        self.nodes, self.pool, self.steps = [], [], []
        self.inputs, self.constants, self.values = {}, {}, {}
        self.symbols = {}
        self.depth = 0
        self.ranks_may_vary = False
        self.symbolic_share = self.pick(0, 0, 0.5, 0.9)
        self.empty_share = self.pick(*[0] * 5, 0.25)
        # Some graphs have sizes beyond one band, panel or task.
        self.stretch = self.pick(*[1] * 24, 6, 40)
        self.most_elements = MOST_ELEMENTS * min(self.stretch, 8)
        self.float = self.pick(*F32 * 12, *FLOATS[1:], FLOATS[2])

    # Chance

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, low, high):
        require(low <= high)
        return int(self.random.integers(low, high + 1))

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        return self.between(-x.rank, x.rank - 1)

    def stretched(self, size):
        return self.between(size, size * self.stretch) if self.stretch > 1 and self.chance(0.5) else size

    def extent(self, size, least=1):
        """About `size`, or a symbolic extent that is so in the first call."""
        size = self.stretched(size)
        if least <= 1 and self.chance(self.empty_share):
            return self.pick(0, (size, 0, size), (size, 0, size))
        if not self.chance(self.symbolic_share):
            return size
        other = self.pick(least, size + 1, max(least, size // 2), self.between(least, size + 9))
        return size if other == size else (size, other, size)

    def numbers(self, shape, dtype):
        dtype = np.dtype(dtype)
        if dtype in FLOATS:
            numbers = self.random.standard_normal(shape)
            return np.array(np.round(numbers * 2) / 2 if self.chance(0.15) else numbers).astype(dtype)  # Ties.
        low, high = (0, 1) if dtype in BOOLS else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
        if dtype.itemsize > 1 and self.chance(0.8):
            low, high = max(low, -9), min(high, 9)
        return np.array(self.random.integers(low, high, shape, np.int64 if low < 0 else np.uint64, True)).astype(dtype)

    def textured(self, shape, kinds):
        return np.array(self.pick(*kinds)(self, np.array(self.random.standard_normal(shape))))

    def data(self, shape, dtype, call):
        if dtype not in FLOATS or not self.chance((0, 0.7, 0.4)[call]):
            return self.numbers(shape, dtype)
        return self.textured(shape, textures.OF_SMALL_DATA if dtype == np.float16 else textures.OF_DATA).astype(dtype)

    def spoil(self, array):
        if array.dtype in FLOATS:
            oddities = [np.nan, np.inf, -np.inf, -0.0, 0.0, float(ml_dtypes.finfo(array.dtype).smallest_subnormal)]
        else:
            oddities = [0, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max] if array.dtype in INTEGERS else [0]
        for _ in range(self.pick(0, 1, 2, 4) if array.size else 0):
            array.flat[self.random.integers(array.size)] = self.pick(*oddities)

    # Leaves

    def value(self, arrays, prefix="v"):
        value = Value(f"{prefix}{next(self.names)}", arrays)
        self.values[value.name] = value
        return value

    def input(self, shape, dtype=None, *, make=None):
        """`make(shape)` gives the elements where not all are valid."""
        shapes = [[size if isinstance(size, int) else size[call] for size in shape] for call in CALLS]
        require(max(map(np.prod, shapes)) <= self.most_elements)
        dtype = np.dtype(dtype or self.float)
        arrays = [np.array(make(shapes[call])) if make else self.data(shapes[call], dtype, call) for call in CALLS]
        if not make:
            self.spoil(arrays[SPOILT])
        x = self.value(arrays, "x")
        self.inputs[x.name] = [self.declared(size) for size in shape]
        return x

    def declared(self, size):
        if isinstance(size, int) and not self.chance(self.symbolic_share / 10):
            return size
        shared = self.symbols.setdefault(size, f"n{len(self.symbols)}")
        return self.pick(*[shared] * 6, f"m{next(self.names)}", None)

    def constant(self, array, dtype=None):
        array = np.array(array) if dtype is None else np.array(array).astype(dtype)
        weights = self.value([array] * len(CALLS), "w")
        self.constants[weights.name] = array
        return weights

    def integers(self, *values):
        return self.constant(values, np.int64)

    def weights(self, shape, dtype, fan_in=1):
        """Often nearly the same as earlier ones, which must not be taken for them."""
        require(np.prod(shape) <= self.most_elements)
        earlier = [w for w in self.constants.values() if w.size == np.prod(shape) and w.dtype == dtype]
        if earlier and self.chance(0.4):
            return self.constant(self.look_alike(self.pick(*earlier)).reshape(shape))
        numbers = self.numbers(shape, dtype)
        if dtype in FLOATS:
            narrowest = self.pick(*[dtype] * 6, *HALVES)  # Weights that fit 16 bits are stored so.
            numbers = self.textured(shape, textures.OF_WEIGHTS) if self.chance(0.2) else numbers.astype(float)
            is_counting = np.array_equal(numbers, np.round(numbers))
            numbers = np.array(numbers / (1 if is_counting else np.sqrt(max(fan_in, 1)))).astype(narrowest)
            if self.chance(0.02):
                self.spoil(numbers)
        return self.constant(numbers, dtype)

    def look_alike(self, array):
        copy = self.pick(array, array, array, array.T).copy().reshape(array.shape)
        if copy.size and self.chance(0.7):
            place = self.pick(0, copy.size - 1, self.random.integers(copy.size))
            copy.flat[place] = -copy.flat[place] if copy.dtype in FLOATS else copy.flat[place] == 0
        return copy

    # Nodes

    def node(self, operator, *operands, outputs=None, **attributes):
        """An operand may be None. Gives a list if `outputs` counts them."""
        domain, _, operator = operator.rpartition(".")
        require(products_in(operator, operands) <= MOST_PRODUCTS)
        names = [f"v{next(self.names)}" for _ in range(outputs or 1)]
        inputs = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(operator, inputs, names, names[0], domain=domain or None, **attributes)
        results = [self.evaluate(node, call) for call in CALLS]
        made = [Value(name, [result[name] for result in results]) for name in names]
        require(all(array.size <= self.most_elements and array.ndim <= 6 for x in made for array in x.arrays))
        require(self.ranks_may_vary or all(x.has_one_rank() for x in made))
        self.nodes.append(node)
        self.values.update((x.name, x) for x in made)
        return made if outputs else made[0]

    def evaluate(self, node, call):
        values = {name: self.values[name].arrays[call] for name in reads(node)}
        try:
            if call == 0:
                model, _ = alone(node, values, self.constants)
                outputs = shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph.output
                shapes = [[extent.dim_value for extent in port.type.tensor_type.shape.dim] for port in outputs]
                # A Gather's result may be so large that making it would take a minute.
                require(max(map(math.prod, shapes)) <= self.most_elements)
            return results_of(node, values, self.constants)
        except shape_inference.InferenceError as refusal:
            raise Unfit(str(refusal)) from refusal
        except isomorph.Error as refusal:
            if refusal.code == "internal":
                raise
            raise Unfit(refusal.cause) from refusal

    def any(self, dtypes=NUMBERS + BOOLS, ranks=range(7), fits=lambda _: True):
        """A value made so far, most often the latest that fits; if none does, a new input."""
        fitting = [x for x in self.pool if x.dtype in dtypes and x.rank in ranks and fits(x)]
        if fitting:
            return fitting[-1] if self.chance(0.65) else self.pick(*fitting)
        rank = self.pick(*[rank for rank in (0, 1, 2, 2, 3, 3, 4, 4, 4, 5) if rank in ranks])
        sizes = [(1, 2, 3), (1, 3, 8, 16, 20), (1, 2, 4, 7), (1, 4, 9), (2, 5, 16, 19, 33)]
        shape = [self.extent(self.pick(*choices)) for choices in (sizes[: rank - 1] + sizes[-1:])[:rank]]
        x = self.input(shape, self.float if self.float in dtypes else self.pick(*dtypes))
        require(fits(x))
        self.pool.append(x)
        return x

    def grow(self, most_nodes, fits=lambda _: True):
        """Tries one step, and gives its result or None."""
        nodes, pool = len(self.nodes), len(self.pool)
        try:
            result = self.pick(*self.steps)(self)
            require(
                result.has_one_rank()
                and result.is_tame()
                and fits(result)
                and len(list(walk(self.nodes))) <= most_nodes
            )
        except Unfit:
            del self.nodes[nodes:], self.pool[pool:]
            return None
        # Values inside a pattern are sometimes wanted by others too, which a rewrite must notice.
        inner = [self.values[name] for node in self.nodes[nodes:] for name in node.output if name != result.name]
        self.pool += [x for x in inner if self.chance(0.15) and x.has_one_rank() and x.is_tame()] + [result]
        return result

    @contextmanager
    def ranks_varying(self):
        outer, self.ranks_may_vary = self.ranks_may_vary, True
        try:
            yield
        finally:
            self.ranks_may_vary = outer

    @contextmanager
    def scope(self):
        """Gives the list that nodes go to meanwhile. Outer values stay in reach."""
        require(self.depth < 2)
        outer = self.nodes, self.pool
        self.nodes, self.pool, self.depth = [], list(self.pool), self.depth + 1
        try:
            yield self.nodes
        finally:
            (self.nodes, self.pool), self.depth = outer, self.depth - 1
