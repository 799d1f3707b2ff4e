"""`tvm.relay.nn`"""

from collections.abc import Sequence

from isomorph import ir
from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm import _operators
from isomorph.compat.tvm._operators import relu, softmax

__getattr__ = refuse_other_names(__name__)


def conv2d(
    data: ir.Expr,
    weight: ir.Expr,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    channels: int | None = None,
    kernel_size: int | Sequence[int] | None = None,
    **layouts_and_type: str,
) -> ir.Expr:
    """`channels` and `kernel_size` only repeat the weights' shape."""
    return _operators.conv2d(data, weight, strides, padding, dilation, groups, **layouts_and_type)
