"""Expressions, on which `==` is identity."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from isomorph import _core
from isomorph._core import Dim
from isomorph._error import error
from isomorph.ir._node import Field, Node, read_attrs, write_attrs
from isomorph.ir._types import FuncType, Size, TensorType, Type, TypeVar, data_type, dimensions, symbols_in

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class Array(np.ndarray[Any, Any]):
    """A NumPy array that also has the `numpy()` method of other libraries' tensors."""

    def numpy(self) -> np.ndarray[Any, Any]:
        """A plain copy."""
        return np.array(self)


class Expr(Node):
    """The base class of expressions. Calling one and the operators `+ - * /` build a Call; indexing takes a field."""

    @property
    def checked_type(self) -> Type:
        """The inferred type. For an expression that names globals or constructors, use `infer_type`."""
        return _core.infer_type(self, _core.Node("module", (None, None, None)))

    def __call__(self, *args: "Expr") -> "Call":
        return Call(self, args)

    def __getitem__(self, index: int) -> "Expr":
        return TupleGetItem(self, index)

    __iter__: ClassVar[Any] = None  # Otherwise Python would iterate by indexing, without end.

    def __add__(self, other: "Expr") -> "Call":
        return Op.get("add")(self, other)

    def __sub__(self, other: "Expr") -> "Call":
        return Op.get("subtract")(self, other)

    def __mul__(self, other: "Expr") -> "Call":
        return Op.get("multiply")(self, other)

    def __truediv__(self, other: "Expr") -> "Call":
        return Op.get("divide")(self, other)

    def __neg__(self) -> "Call":
        return Op.get("negate")(self)


class Var(Expr, kind="var"):
    """A variable. Its name is only a hint: two of one name are two variables."""

    name_hint = Field[str]("name")
    type_annotation = Field[Type | None]("type")

    def __init__(self, name_hint: str, type_annotation: Type | None = None) -> None:
        super().__init__(name_hint, type_annotation)

    @property
    def vid(self) -> "VarId":
        """The variable's identity, as a key for a dict in an attribute."""
        return VarId(self)


class VarId(Node, kind="var_id"):
    """A variable's identity, distinct from the variable itself."""

    var = Field[Var]("var")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VarId) and self.var == other.var

    def __hash__(self) -> int:
        return hash(self.var)


class Named(Expr):
    """An expression that is nothing but its name, so that `==` compares the names."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Named) and _core.structural_equal(self, other, False, False)

    def __hash__(self) -> int:
        return _core.structural_hash(self, False, False)


class GlobalVar(Named, kind="global_var"):
    """A function of the module, by name. Its type is that function's, whatever `type_annot` says."""

    name_hint = Field[str]("name")

    def __init__(self, name_hint: str, type_annot: Type | None = None) -> None:
        super().__init__(name_hint)


class Op(Named, kind="operator"):
    """An operator of the compiler's table."""

    name = Field[str]("def")

    def __init__(self, name: str) -> None:
        if name not in (names := _core.operator_names()):
            raise error("unsupported", f"isomorph has no operator {name!r}", f"use one of {', '.join(names)}")
        super().__init__(name)

    @staticmethod
    @cache
    def get(name: str) -> "Op":
        """The operator of that name."""
        return Op(name)


class Constant(Expr, kind="constant"):
    """A tensor, copied from `data`."""

    def __init__(self, data: "ArrayLike") -> None:
        super().__init__(np.asarray(data))

    @property
    def data(self) -> Array:
        """The content, read-only."""
        return _core.constant_data(self).view(Array)


class Call(Expr, kind="call"):
    """A call of an operator, a function or a constructor. `origin` names it in messages, and is never compared."""

    op = Field[Expr]("callee")
    args = Field[list[Expr]]("args")
    attrs = Field("attrs", read_attrs)
    type_args = Field[list[Type]]("type_args")
    origin = Field[str]("origin")

    def __init__(
        self,
        op: Expr,
        args: Sequence[Expr],
        attrs: Mapping[str, object] | None = None,
        type_args: Sequence[Type] | None = None,
        *,
        origin: str = "",
    ) -> None:
        super().__init__(op, args, write_attrs(attrs), type_args, origin)


class Tuple(Expr, kind="tuple"):
    """A tuple. Indexing it gives a field."""

    fields = Field[list[Expr]]("fields")

    def __init__(self, fields: Sequence[Expr]) -> None:
        super().__init__(fields)

    def __getitem__(self, index: int) -> Expr:
        return self.fields[index]

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.fields)


class TupleGetItem(Expr, kind="tuple_get_item"):
    """One field of a tuple."""

    tuple_value = Field[Expr]("tuple")
    index = Field[int]("index")

    def __init__(self, tuple_value: Expr, index: int) -> None:
        super().__init__(tuple_value, index)


class Binding(Node, kind="binding"):
    """`var = value`. A checked binding matches the value against the variable's type at run time, binding `symbols`."""

    var = Field[Var]("var")
    value = Field[Expr]("value")
    symbols = Field[list[Dim]]("symbols")
    checked = Field[bool]("checked")

    def __init__(self, var: Var, value: Expr, symbols: Sequence[Size] = (), checked: bool = False) -> None:
        super().__init__(var, value, dimensions(symbols), checked or len(symbols) > 0)


class Let(Expr, kind="let"):
    """`let variable = value in body`, or a whole block of `bindings` and its `result`, which equals such a chain."""

    bindings = Field[list[Binding]]("bindings")
    result = Field[Expr]("body")

    def __init__(self, variable: Var, value: Expr, body: Expr) -> None:
        super().__init__([Binding(variable, value)], body)

    @classmethod
    def block(cls, bindings: Sequence[Binding], result: Expr) -> Self:
        """Many bindings in one node."""
        return cls._of(bindings, result)

    @property
    def var(self) -> Var:
        """The first binding's variable."""
        return self.bindings[0].var

    @property
    def value(self) -> Expr:
        """The first binding's value."""
        return self.bindings[0].value

    @property
    def body(self) -> Expr:
        """All that follows the first binding."""
        rest = self.bindings[1:]
        return Let.block(rest, self.result) if rest else self.result


class If(Expr, kind="if"):
    """Evaluates one branch, as a bool of rank 0 decides."""

    cond = Field[Expr]("condition")
    true_branch = Field[Expr]("then_branch")
    false_branch = Field[Expr]("else_branch")

    def __init__(self, cond: Expr, true_branch: Expr, false_branch: Expr) -> None:
        super().__init__(cond, true_branch, false_branch)


class Loop(Expr, kind="loop"):
    """Sets `carried` to `initial` and, while the first of them is true, to the tuple that `body` gives."""

    initial = Field[list[Expr]]("initial")
    carried = Field[list[Var]]("carried")
    body = Field[Expr]("body")
    symbols = Field[list[Dim]]("symbols")

    def __init__(
        self, initial: Sequence[Expr], carried: Sequence[Var], body: Expr, symbols: Sequence[Size] = ()
    ) -> None:
        super().__init__(initial, dimensions(symbols), carried, body)


class Function(Expr, kind="function"):
    """A function. Each call takes `symbols` from its arguments; by default, all those in the parameters' types."""

    params = Field[list[Var]]("params")
    body = Field[Expr]("body")
    ret_type = Field[Type | None]("result_type")
    type_params = Field[list[TypeVar]]("type_params")
    attrs = Field("attrs", read_attrs)
    symbols = Field[list[Dim]]("symbols")

    def __init__(
        self,
        params: Sequence[Var],
        body: Expr,
        ret_type: Type | None = None,
        type_params: Sequence[TypeVar] | None = None,
        attrs: Mapping[str, object] | None = None,
        symbols: Sequence[Size] | None = None,
    ) -> None:
        bound = symbols_in(params) if symbols is None else dimensions(symbols)
        super().__init__(params, body, ret_type, type_params, write_attrs(attrs), bound)

    @property
    def checked_type(self) -> Type:
        """As `infer_types` or the author declared it; inferred if they did not."""
        declared = [param.type_annotation for param in self.params if param.type_annotation]
        if self.ret_type is None or len(declared) < len(self.params):
            return super().checked_type
        return FuncType(declared, self.ret_type, self.type_params, symbols=self.symbols)

    def with_attr(self, key: str, value: object) -> "Function":
        """This function with one attribute added or replaced."""
        return self.replace(attrs={**self.attrs, key: value})

    def replace(self, **changes: Any) -> "Function":
        """This function with some of the constructor's arguments changed."""
        fields = ("params", "body", "ret_type", "type_params", "attrs", "symbols")
        return Function(**({name: getattr(self, name) for name in fields} | changes))


class Closure(Expr, kind="closure"):
    """A global function whose leading parameters are fixed to `sizes` and `captures`. Lambda lifting makes these."""

    function = Field[GlobalVar]("function")
    sizes = Field[list[int | Dim]]("sizes")
    captures = Field[list[Expr]]("captures")

    def __init__(self, function: GlobalVar, sizes: Sequence[Size], captures: Sequence[Expr]) -> None:
        super().__init__(function, dimensions(sizes), captures)


class RefCreate(Expr, kind="ref_create"):
    """A new reference that holds `value`."""

    value = Field[Expr]("value")

    def __init__(self, value: Expr) -> None:
        super().__init__(value)


class RefRead(Expr, kind="ref_read"):
    """What a reference holds."""

    ref = Field[Expr]("ref")

    def __init__(self, ref: Expr) -> None:
        super().__init__(ref)


class RefWrite(Expr, kind="ref_write"):
    """Puts `value` in a reference, and gives the empty tuple."""

    ref = Field[Expr]("ref")
    value = Field[Expr]("value")

    def __init__(self, ref: Expr, value: Expr) -> None:
        super().__init__(ref, value)


def var(
    name_hint: str,
    type_annotation: Type | str | None = None,
    shape: Iterable[Size] | None = None,
    dtype: "DTypeLike" = "float32",
) -> Var:
    """A variable, of a tensor type if `shape` is given. The name of a data type, as the annotation, means a scalar."""
    if shape is not None and type_annotation is not None:
        raise error("bad-input", f"{name_hint} has both a type and a shape", "give one of them")
    if isinstance(type_annotation, str):
        return Var(name_hint, TensorType((), type_annotation))
    return Var(name_hint, type_annotation if shape is None else TensorType(shape, dtype))


def const(value: "ArrayLike", dtype: "DTypeLike | None" = None) -> Constant:
    """A constant. Without `dtype`, Python's ints become int32 and its floats float32; arrays keep their type."""
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        dtype = {"i": "int32", "f": "float32"}.get(np.asarray(value).dtype.kind)
    return Constant(np.asarray(value, None if dtype is None else data_type(dtype)))
