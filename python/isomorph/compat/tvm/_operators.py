"""The operators whose arguments in TVM differ from ours. Relay and Relax share them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from isomorph import ir
from isomorph.compat._alias import not_offered
from isomorph.ir._types import Size


def const(value: ArrayLike, dtype: DTypeLike | None = None) -> ir.Constant:
    """As in TVM, NumPy's 64-bit types become 32-bit ones too, unless `dtype` is given or the value is TVM's tensor."""
    if dtype is None and not isinstance(value, ir.Array):
        dtype = {"int64": "int32", "float64": "float32"}.get(np.asarray(value).dtype.name)
    return ir.const(value, dtype)


def conv2d(
    data: ir.Expr,
    weight: ir.Expr,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str | None = None,
    out_dtype: str | None = None,
) -> ir.Expr:
    def arrange(x: ir.Expr, present: str, wanted: str) -> ir.Expr:
        if sorted(present) != sorted(wanted):
            raise not_offered(f"tvm.relax.op.nn.conv2d between the layouts {present} and {wanted}")
        return x if present == wanted else ir.op.permute_dims(x, [present.index(axis) for axis in wanted])

    data, weight = in_type(out_dtype, arrange(data, data_layout, "NCHW"), arrange(weight, kernel_layout, "OIHW"))
    return arrange(ir.op.conv2d(data, weight, strides, padding, dilation, groups), "NCHW", out_layout or data_layout)


def reshape(data: ir.Expr, newshape: Sequence[Size]) -> ir.Expr:
    """To TVM, 0 and the numbers below -1 stand for sizes of the operand, whose type is not known yet."""
    if any(isinstance(size, int) and (size == 0 or size < -1) for size in newshape):
        raise not_offered(f"tvm.relax.op.reshape to {list(newshape)}, with a size of 0 or below -1")
    return ir.op.reshape(data, newshape)


def relu(data: ir.Expr) -> ir.Expr:
    return ir.op.relu(data)


def softmax(data: ir.Expr, axis: int = -1) -> ir.Expr:
    return ir.op.softmax(data, axis)


def binary(name: str) -> Callable[..., ir.Expr]:
    """Relax calls the operands `x1` and `x2`."""
    return lambda x1, x2: ir.Op.get(name)(x1, x2)


def matmul(x1: ir.Expr, x2: ir.Expr, out_dtype: str | None = None) -> ir.Expr:
    return ir.op.matmul(*in_type(out_dtype, x1, x2))


def in_type(dtype: str | None, *operands: ir.Expr) -> list[ir.Expr]:
    """TVM has three ways to leave `out_dtype` unsaid."""
    return [ir.op.astype(x, dtype) if dtype and dtype != "void" else x for x in operands]
