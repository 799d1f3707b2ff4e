"""Types of under 8 bits. ONNX Runtime packs them from the lowest bit on, while NumPy gives each element a byte."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


def packed_bits(dtype: np.dtype[Any]) -> int:
    """0 for a type that is not packed."""
    small = re.fullmatch(r"(?:u?int|float)([1-7])(?:_.*)?", dtype.name)
    return int(small[1]) if small else 0


def unpacked(data: "NDArray[Any]", dtype: np.dtype[Any]) -> "NDArray[Any]":
    """`data` has the shape of the elements, which lie at the start of its bytes."""
    width = packed_bits(dtype)
    bits = np.unpackbits(data.ravel().view(np.uint8), count=data.size * width, bitorder="little")
    return np.packbits(bits.reshape(-1, width), axis=1, bitorder="little").view(dtype).reshape(data.shape)


def packed(elements: "NDArray[Any]") -> "NDArray[Any]":
    """The reverse of `unpacked`. Other types are left as they are."""
    if not (width := packed_bits(elements.dtype)):
        return elements
    bits = np.unpackbits(elements.ravel().view(np.uint8)[:, None], axis=1, count=width, bitorder="little")
    return np.resize(np.packbits(bits, bitorder="little"), elements.shape)
