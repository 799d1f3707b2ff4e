"""What all nodes share. The fields live in C++; each class here is a typed view of one kind of node."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

from isomorph import _core

T = TypeVar("T")


class Field(Generic[T]):
    """A read-only attribute that is the field `name` of the C++ node."""

    def __init__(self, name: str, convert: Callable[[Any], T] = lambda value: value) -> None:
        self._name, self._convert = name, convert

    def __get__(self, node: "Node | None", owner: type) -> T:
        return self if node is None else self._convert(node._field(self._name))  # type: ignore[return-value]

    def __set__(self, node: "Node", value: T) -> None:
        raise AttributeError("nodes are immutable: build a new one")


class Node(_core.Node):
    """An immutable expression, pattern or type. `str` gives its whole text form."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            _core.set_node_class(kind, cls)

    def __init__(self, *fields: object) -> None:
        super().__init__(self._kind, fields)

    @classmethod
    def _of(cls, *fields: object) -> Self:
        node = cls.__new__(cls)
        Node.__init__(node, *fields)
        return node

    def same_as(self, other: object) -> bool:
        """Whether both are the very same node. `structural_equal` says whether they are the same program."""
        return isinstance(other, Node) and self._address() == other._address()

    def __eq__(self, other: object) -> bool:
        return self.same_as(other)

    def __hash__(self) -> int:
        return hash(self._address())

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return _core.print(self, False)

    def __repr__(self) -> str:
        return _core.print(self, True)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__


class Dict(Node, kind="dict"):
    """A dict in an attribute. Reading the attribute gives a plain dict again."""


class Boxed(Node, kind="boxed"):
    """A list, a dict or a scalar as a node, so that it can be compared."""


def unbox(value: Any) -> Any:
    if isinstance(value, Dict):
        return dict(zip(value._field("keys"), map(unbox, value._field("values")), strict=True))
    return [unbox(item) for item in value] if isinstance(value, list) else value


class Attrs(dict[str, Any]):
    """A copy of a node's attributes, which can be read as `attrs["axis"]` or `attrs.axis`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no attribute {name!r} among {list(self)}")
        return self[name]


def read_attrs(entries: list[list[Any]]) -> Attrs:
    return Attrs((name, unbox(value)) for name, value in entries)


def write_attrs(attrs: Mapping[str, object] | None) -> list[tuple[str, object]]:
    return list(attrs.items()) if attrs else []
