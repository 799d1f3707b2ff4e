"""`tvm.script.relax`, known as `R`."""

import sys
from collections import abc
from contextlib import nullcontext as dataflow
from types import FunctionType
from typing import Any

from isomorph import ir
from isomorph._error import error
from isomorph.compat._alias import not_offered, refuse_other_names
from isomorph.compat.tvm import _operators
from isomorph.compat.tvm._operators import const, matmul
from isomorph.compat.tvm.script import _nn as nn
from isomorph.compat.tvm.script._parser import FunctionAttributes, as_type, parse_function
from isomorph.ir import ObjectType as Object
from isomorph.ir.op import astype, exp, log, permute_dims, sigmoid, sqrt, sum, tanh

__getattr__ = refuse_other_names(__name__)

add, subtract, multiply, divide = map(_operators.binary, ["add", "subtract", "multiply", "divide"])
equal, less = map(_operators.binary, ["equal", "less"])


def function(source: FunctionType | None = None, *, pure: bool = True, private: bool = False) -> Any:
    """Reads a Python function as an IR function. Effects are inferred, and every function can be called."""
    if source is None:
        return function
    return parse_function(source, sys._getframe(1))


class _Symbols(dict[str, ir.Dim]):
    def __missing__(self, name: str) -> ir.Dim:
        return ir.symbol(name)


def _sizes(sizes: abc.Iterable[Any]) -> list[Any]:
    """A string may hold arithmetic on symbols, such as "n * 2"."""
    return [eval(size, {}, _Symbols()) if isinstance(size, str) else size for size in sizes]


shape = _sizes


def Tensor(shape: abc.Iterable[Any] | str | None = None, dtype: str | None = None, ndim: int = -1) -> ir.Type:
    """A tensor whose rank is not given is an `Object`: `match_cast` it before computing with it."""
    if isinstance(shape, str):
        shape, dtype = None, shape
    if shape is None and ndim < 0:
        return Object()
    if dtype is None:
        cause = "isomorph does not offer an R.Tensor with a shape or a rank but no dtype"
        raise error("unsupported", cause, 'give one, such as dtype="float32", or write R.Object')
    return ir.TensorType([None] * ndim if shape is None else _sizes(shape), dtype)


def Tuple(*fields: Any) -> ir.TupleType:
    listed = fields[0] if len(fields) == 1 and isinstance(fields[0], list | tuple) else fields
    return ir.TupleType([as_type(field) for field in listed])


def Callable(params: abc.Iterable[Any], ret: Any, purity: bool = True) -> ir.FuncType:
    return ir.FuncType([as_type(param) for param in params], as_type(ret))


def reshape(x: ir.Expr, shape: abc.Iterable[Any]) -> ir.Expr:
    return _operators.reshape(x, _sizes(shape))


def concat(tensors: abc.Sequence[ir.Expr] | ir.Expr, axis: int = 0) -> ir.Expr:
    match tensors:
        case ir.Var(type_annotation=ir.TupleType(fields=fields)):
            return ir.op.concat([tensors[position] for position in range(len(fields))], axis)
        case abc.Sequence() | ir.Tuple():
            return ir.op.concat(list(tensors), axis)
    raise not_offered("tvm.script.relax.concat of a tuple that is neither written out nor annotated")


def match_cast(value: ir.Expr, struct_info: Any) -> ir.Expr:
    """Checks the value against a type at run time, and binds the symbols that are new there."""
    cast = ir.Var("cast", as_type(struct_info))
    return ir.Let.block([ir.Binding(cast, value, checked=True)], cast)


def output(*values: ir.Expr) -> None:
    """A dataflow block is no scope here, so its variables need no way out."""


def func_attr(attrs: abc.Mapping[str, object]) -> FunctionAttributes:
    return FunctionAttributes(attrs)
