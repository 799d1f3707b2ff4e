"""Calls of the common operators, with arguments as in NumPy. `Call(get(name), args, attrs)` reaches all the others."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from isomorph.ir._expressions import Call, Expr, Op
from isomorph.ir._types import Size, data_type, dimensions

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

get = Op.get


def _call(name: str, *args: Expr, **attrs: object) -> Call:
    return Call(get(name), args, attrs)


def _pair(value: int | Sequence[int]) -> list[int]:
    return [value, value] if isinstance(value, int) else list(value)


def add(lhs: Expr, rhs: Expr) -> Call:
    """Element by element, with broadcasting, as are the other operators of two operands."""
    return _call("add", lhs, rhs)


def subtract(lhs: Expr, rhs: Expr) -> Call:
    return _call("subtract", lhs, rhs)


def multiply(lhs: Expr, rhs: Expr) -> Call:
    return _call("multiply", lhs, rhs)


def divide(lhs: Expr, rhs: Expr) -> Call:
    """Integers round toward zero."""
    return _call("divide", lhs, rhs)


def equal(lhs: Expr, rhs: Expr) -> Call:
    return _call("equal", lhs, rhs)


def less(lhs: Expr, rhs: Expr) -> Call:
    return _call("less", lhs, rhs)


def exp(x: Expr) -> Call:
    return _call("exp", x)


def log(x: Expr) -> Call:
    return _call("log", x)


def sqrt(x: Expr) -> Call:
    return _call("sqrt", x)


def tanh(x: Expr) -> Call:
    return _call("tanh", x)


def sigmoid(x: Expr) -> Call:
    return _call("sigmoid", x)


def relu(x: Expr) -> Call:
    return _call("nn.relu", x)


def astype(x: Expr, dtype: "DTypeLike") -> Call:
    return _call("astype", x, dtype=data_type(dtype))


def matmul(lhs: Expr, rhs: Expr) -> Call:
    return _call("dot", lhs, rhs)


def reshape(x: Expr, shape: Sequence[Size]) -> Call:
    """One size may be -1, which takes what the others leave."""
    return _call("with_shape", x, shape=dimensions(shape))


def permute_dims(x: Expr, axes: Sequence[int] | None = None) -> Call:
    """Without `axes`, reverses them."""
    return _call("permute_dims", x, axes=list(axes or ()))


def concat(tensors: Sequence[Expr], axis: int = 0) -> Call:
    return _call("concatenate", *tensors, axis=axis)


def sum(x: Expr, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    """Without `axis`, of all elements."""
    axes = [axis] if isinstance(axis, int) else list(axis or ())
    return _call("sum", x, axis=axes, keepdims=bool(keepdims)) if axes or axis is None else x


def softmax(x: Expr, axis: int = -1) -> Call:
    return _call("nn.softmax", x, axis=axis)


def conv2d(
    data: Expr,
    weight: Expr,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Call:
    """Of NCHW data with OIHW weights. `padding` is one number, (rows, columns) or (top, left, bottom, right)."""
    pads = _pair(padding)
    sides = pads * 2 if len(pads) == 2 else pads
    return _call(
        "nn.conv2d", data, weight, strides=_pair(strides), padding=sides, dilation=_pair(dilation), groups=groups
    )
