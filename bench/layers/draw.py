"""What a maker draws its sizes, arrays and attributes from, and the node that it gives."""

from collections.abc import Callable, Container, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from bench.engines import Array

T = TypeVar("T")
Shape = tuple[int, ...]
HEAD = 64
"""The width of a head of attention."""


class Node:
    """Of the inputs, None is left out, a list of arrays is a sequence, and those that are not `fed` are weights.

    `fed` is a count or some positions. `version` is the opset of ai.onnx. Results may be
    `tolerance` off, by `bench.accuracy.error`; with an infinite one only their types and shapes are compared.
    """

    def __init__(
        self,
        *inputs: Any,
        fed: int | Container[int] = 1,
        outputs: int = 1,
        version: int = 23,
        tolerance: float = 1e-3,
        **attributes: Any,
    ) -> None:
        self.inputs = inputs
        self.fed = range(fed) if isinstance(fed, int) else fed
        self.outputs = outputs
        self.version = version
        self.tolerance = tolerance
        self.attributes = attributes


class Draw:
    """Sizes are `small`, or those of production. In a `network` they are the latter, and any tensor is an image."""

    def __init__(self, seed: Sequence[int], setting: str) -> None:
        self.random = np.random.default_rng(seed)
        self.setting = setting
        self.is_small = setting == "small"

    def pick(self, *options: T) -> T:
        return options[self.random.integers(len(options))]

    def between(self, low: int, high: int, step: int = 1) -> int:
        return int(self.random.integers(low // step, high // step + 1)) * step

    def size(self, small: int, large: int, step: int = 1) -> int:
        """From half of the one that applies up to all of it."""
        most = small if self.is_small else large
        return self.between(max(most // 2, step), most, step)

    def flag(self) -> int:
        return self.pick(0, 1)

    def axis(self, shape: Shape) -> int:
        return self.pick(*(axis for axis, extent in enumerate(shape) if extent > 1))

    def image(self, step: int = 1) -> Shape:
        """[batch, channels, height, width], from early or late in a network. Its sides are multiples of `step`."""
        channels, side = self.pick((32, 160), (64, 112), (128, 56), (256, 28), (512, 16))
        space = (self.size(max(12, step), side, step) for _ in "hw")
        return 1 if self.is_small else self.pick(1, 1, 2), self.size(32, channels, 16), *space

    def rows(self) -> Shape:
        """[batch, tokens, width]."""
        return self.size(1, 3), self.size(8, 384), self.size(64, 1024, 32)

    def matrix(self) -> Shape:
        return self.size(16, self.pick(512, 2048)), self.size(64, self.pick(64, 1024))

    def shape(self) -> Shape:
        return self.image() if self.setting == "network" else self.pick(self.image, self.rows, self.matrix)()

    def normal(self, *shape: int, scale: float = 1) -> Array:
        return np.asarray(self.random.standard_normal(shape, np.float32) * np.float32(scale))

    def weights(self, *shape: int, terms: int | None = None) -> Array:
        """Such that a sum of `terms` products, by default as many as one filter has, stays near 1."""
        return self.normal(*shape, scale=(terms or int(np.prod(shape[1:]))) ** -0.5)

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return np.asarray(self.random.random(shape, np.float32) * np.float32(high - low) + np.float32(low))

    def integers(self, low: int, high: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
        """`high` is left out."""
        return np.asarray(self.random.integers(low, high, shape)).astype(dtype)

    def mask(self, *shape: int) -> Array:
        return np.asarray(self.uniform(0, 1, *shape) < self.pick(0.1, 0.5, 0.9))

    def codes(self, *shape: int) -> list[Array]:
        """A quantised tensor: bytes, a scale and a zero point."""
        return [self.integers(0, 256, *shape, dtype=np.uint8), *self.coding()]

    def weight_codes(self, *shape: int) -> list[Array]:
        """With 7 bits, so that ONNX Runtime's sums cannot saturate."""
        return [self.integers(-64, 64, *shape, dtype=np.int8), self.uniform(0.001, 0.002), np.zeros((), np.int8)]

    def coding(self) -> list[Array]:
        return [self.uniform(0.02, 0.05), self.integers(100, 150, dtype=np.uint8)]

    def words(self, *shape: int, length: int = 1) -> Array:
        """Texts of `length` words, out of those that `vocabulary` lists."""
        chosen = np.array(vocabulary())[self.integers(0, len(vocabulary()), int(np.prod(shape)), length)]
        return np.array([" ".join(row) for row in chosen], object).reshape(shape)

    def tensor(self) -> Array:
        return self.normal(*self.shape())

    def broadcast(self, shape: Shape) -> Shape:
        """The shape of a second operand: the same, a scalar, or one that varies along one axis or all but one."""
        axis = self.axis(shape)
        along = tuple(extent if i == axis else 1 for i, extent in enumerate(shape))
        return self.pick(shape, shape, (), along, replaced(shape, axis, 1))


Maker = Callable[[Draw], Node]


def vocabulary() -> list[str]:
    return [f"Word{number}" for number in range(500)]


def replaced(shape: Shape, axis: int, extent: int) -> Shape:
    return *shape[:axis], extent, *shape[axis + 1 :]


def i64(*values: int) -> Array:
    return np.array(values, np.int64)


def i32(*values: int) -> Array:
    return np.array(values, np.int32)
