"""The compiler's library of formulas, such as `convolution`, `resize_to` and `lstm`: see docs/library.md.

Each function here is made from the signature that the compiler gives for it, and builds one Call.
"""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from isomorph import _core
from isomorph._error import error
from isomorph.ir._expressions import Call, Expr, Op
from isomorph.ir._types import data_type, dimensions

_DESCRIPTIONS = {description[0]: description for description in _core.library_functions()}
_TENSORS = ("tensor", "list[tensor]")

__all__ = sorted(_DESCRIPTIONS)


def _signature(parameters: list[tuple[str, str, tuple[Any, ...]]]) -> Signature:
    """What is required comes first, then the optional tensors. The other options are given by keyword."""
    listed = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY if defaults and sort not in _TENSORS else Parameter.POSITIONAL_OR_KEYWORD,
            default=defaults[0] if defaults else Parameter.empty,
            annotation=sort,
        )
        for name, sort, defaults in [*parameters, ("origin", "str", ("",))]
    ]
    return Signature(sorted(listed, key=lambda each: (each.kind, each.default is not Parameter.empty)))


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _attribute(sort: str, value: Any) -> Any:
    if value is None:
        return None
    if sort == "dtype":
        return data_type(value)
    if sort.startswith("list["):
        return dimensions(_items(value)) if sort == "list[size]" else _items(value)
    return dimensions([value])[0] if sort == "size" else value


def _function(name: str) -> Callable[..., Any]:
    _, parameters, result_count, check = _DESCRIPTIONS[name]
    signature = _signature(parameters)

    def function(*args: Any, **keywords: Any) -> Any:
        try:
            given = signature.bind(*args, **keywords).arguments
        except TypeError as fault:
            raise TypeError(f"library.{name}: {fault}; its parameters are {', '.join(signature.parameters)}") from None
        operands: list[tuple[str, Expr]] = []
        attrs: dict[str, object] = {}
        for parameter, sort, _ in parameters:
            if parameter not in given:
                continue
            if sort not in _TENSORS:
                attrs[parameter] = _attribute(sort, given[parameter])
            elif given[parameter] is not None:
                operands += [(parameter, operand) for operand in _items(given[parameter])]
        for parameter, operand in operands:
            if not isinstance(operand, Expr):
                cause = f"library.{name} takes expressions for `{parameter}`, not a {type(operand).__name__}"
                raise error("type-mismatch", cause, "make one with ir.const")
        attrs["operands"] = [parameter for parameter, _ in operands]
        call = Call(
            Op.get(f"library_{name}"), [operand for _, operand in operands], attrs, origin=given.get("origin") or name
        )
        check(call)
        return tuple(call[position] for position in range(result_count)) if result_count else call

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Gives a tuple of {result_count} expressions." if result_count else "Gives an expression."
    function.__dict__["__signature__"] = signature
    return function


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _DESCRIPTIONS:
        raise AttributeError(f"the library has no function {name!r}; dir(isomorph.ir.library) lists them")
    return globals().setdefault(name, _function(name))  # type: ignore[no-any-return]


def __dir__() -> list[str]:
    return __all__
