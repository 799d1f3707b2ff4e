"""Types. Unlike expressions, they compare by structure."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from isomorph import _core
from isomorph._core import Dim
from isomorph._error import error
from isomorph.ir._node import Boxed, Field, Node, read_attrs, write_attrs

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Size: TypeAlias = int | str | Dim | None
"""A dimension. A string is `symbol` of that name; None is a size that is not known."""


@cache
def symbol(name: str) -> Dim:
    """The one symbol of that name. `Dim(name)` makes a new one."""
    return Dim(name)


def dimensions(shape: Iterable[Size]) -> list[int | Dim | None]:
    return [symbol(size) if isinstance(size, str) else size for size in shape]


def symbols_in(parameters: Sequence[Node]) -> list[Dim]:
    """Of types, or of variables' types."""
    return _core.free_variables(Boxed(parameters))[1]


def data_type(dtype: "DTypeLike") -> np.dtype[Any]:
    if not isinstance(dtype, str):
        return np.dtype(dtype)
    if (named := _core.dtype_named(dtype)) is None:
        raise error("bad-input", f"there is no data type {dtype!r}", 'use a name from NumPy, such as "float32"')
    return named


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.hasobject else dtype.name


class TypeKind(IntEnum):
    """What a type variable ranges over."""

    Type = 0
    ShapeVar = 1
    BaseType = 2
    Constraint = 4
    AdtHandle = 5
    TypeData = 6


class Type(Node):
    """The base class of types, on which `==` is structural."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and _core.structural_equal(self, other, False, False)

    def __hash__(self) -> int:
        return _core.structural_hash(self, False, False)


class TensorType(Type, kind="tensor_type"):
    """A tensor of known rank."""

    shape: Field[tuple[int | Dim | None, ...]] = Field("shape", tuple)
    dtype = Field("dtype", dtype_name)

    def __init__(self, shape: Iterable[Size], dtype: "DTypeLike" = "float32") -> None:
        sizes = dimensions(shape)
        if any(isinstance(size, int | np.integer) and size < 0 for size in sizes):
            raise error("bad-input", f"the shape {sizes} has a negative size", "use a name or None for an unknown size")
        super().__init__(data_type(dtype), sizes)


class IndexType(Type, kind="index_type"):
    """An int64 tensor of rank 0 that holds `value`."""

    value = Field[int | Dim | None]("value")

    def __init__(self, value: Size) -> None:
        super().__init__(*dimensions([value]))


class TupleType(Type, kind="tuple_type"):
    """The type of a tuple."""

    fields = Field[list[Type]]("fields")

    def __init__(self, fields: Sequence[Type]) -> None:
        super().__init__(fields)


class SequenceType(Type, kind="sequence_type"):
    """An ONNX sequence. `element` is a tensor type, a map type or, where ranks differ, the object type."""

    dtype = Field("dtype", dtype_name)
    element = Field[Type]("element")

    def __init__(self, dtype: "DTypeLike", element: Type) -> None:
        super().__init__(data_type(dtype), element)


class OptionalType(Type, kind="optional_type"):
    """An ONNX optional."""

    element = Field[Type]("element")

    def __init__(self, element: Type) -> None:
        super().__init__(element)


class MapType(Type, kind="map_type"):
    """An ONNX map between scalars."""

    key = Field("key", dtype_name)
    value = Field("value", dtype_name)

    def __init__(self, key: "DTypeLike", value: "DTypeLike") -> None:
        super().__init__(data_type(key), data_type(value))


class ObjectType(Type, kind="object_type"):
    """Any value at all."""

    def __init__(self) -> None:
        super().__init__()


class RefType(Type, kind="ref_type"):
    """A reference that holds a `value`."""

    value = Field[Type]("value")

    def __init__(self, value: Type) -> None:
        super().__init__(value)


class TypeVar(Type, kind="type_var"):
    """A type parameter. Its name is only a hint."""

    name_hint = Field[str]("name")
    kind = Field("kind", TypeKind)

    def __init__(self, name_hint: str, kind: int = TypeKind.Type) -> None:
        super().__init__(name_hint, kind)


class IncompleteType(Type, kind="incomplete_type"):
    """A type for inference to find."""

    kind = Field("kind", TypeKind)

    def __init__(self, kind: int = TypeKind.Type) -> None:
        super().__init__(kind)


class EnvFunc(Node, kind="env_func"):
    """A relation between types, by name. Inference knows "broadcast" and "identity"."""

    name = Field[str]("name")

    def __init__(self, name: str) -> None:
        super().__init__(name)


class TypeRelation(Type, kind="type_relation"):
    """States that `func` holds between `args`, of which the first `num_inputs` decide the others."""

    func = Field[EnvFunc]("relation")
    args = Field[list[Type]]("args")
    num_inputs = Field[int]("input_count")
    attrs = Field("attrs", read_attrs)

    def __init__(
        self, func: EnvFunc, args: Sequence[Type], num_inputs: int, attrs: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(func, args, num_inputs, write_attrs(attrs))


class FuncType(Type, kind="func_type"):
    """The type of a function. Each call takes `symbols` from its arguments; by default, all those in `arg_types`."""

    arg_types = Field[list[Type]]("params")
    ret_type = Field[Type]("result")
    type_params = Field[list[TypeVar]]("type_params")
    type_constraints = Field[list[TypeRelation]]("constraints")
    symbols = Field[list[Dim]]("symbols")

    def __init__(
        self,
        arg_types: Sequence[Type],
        ret_type: Type,
        type_params: Sequence[TypeVar] | None = None,
        type_constraints: Sequence[TypeRelation] | None = None,
        symbols: Sequence[Size] | None = None,
    ) -> None:
        bound = symbols_in(arg_types) if symbols is None else dimensions(symbols)
        super().__init__(arg_types, ret_type, type_params, type_constraints, bound)


class GlobalTypeVar(Type, kind="global_type_var"):
    """A data type of the module, by name. Calling it with types builds a TypeCall."""

    name_hint = Field[str]("name")
    kind = Field("kind", TypeKind)

    def __init__(self, name_hint: str, kind: int = TypeKind.AdtHandle) -> None:
        super().__init__(name_hint, kind)

    def __call__(self, *args: Type) -> "TypeCall":
        return TypeCall(self, args)


class TypeCall(Type, kind="type_call"):
    """A data type with its arguments."""

    func = Field[Type]("callee")
    args = Field[list[Type]]("args")

    def __init__(self, func: Type, args: Sequence[Type]) -> None:
        super().__init__(func, args)
