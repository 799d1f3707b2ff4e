"""Modules."""

from collections.abc import Mapping
from typing import Any, TypeVar

from isomorph import _core
from isomorph._error import Error, error
from isomorph.ir._data import TypeData
from isomorph.ir._expressions import Expr, Function, GlobalVar
from isomorph.ir._node import Field, Node, read_attrs, write_attrs
from isomorph.ir._types import GlobalTypeVar

Name = str | GlobalVar | GlobalTypeVar
T = TypeVar("T")


class UndefinedError(Error, KeyError):
    """A module has no definition of some name."""

    __str__ = Error.__str__


def text_of(name: Name) -> str:
    return name if isinstance(name, str) else name.name_hint


def by_text(definitions: Mapping[Any, T] | None) -> dict[str, T]:
    return {text_of(name): definition for name, definition in (definitions or {}).items()}


def look_up(definitions: dict[str, T], name: Name) -> T:
    if text_of(name) not in definitions:
        cause = f"the module does not define {text_of(name)!r}"
        raise error("bad-input", cause, f"use one of {list(definitions)}", UndefinedError)
    return definitions[text_of(name)]


class Module(Node, kind="module"):
    """Functions and data types, by name. A name is a string, a GlobalVar or a GlobalTypeVar.

    `module[name] = definition` changes this object alone: passes return new modules, and compiled models keep theirs.
    """

    functions = Field("functions", lambda entries: {GlobalVar(name): function for name, function in entries})
    type_definitions = Field("types", lambda entries: {data.header: data for _, data in entries})
    attrs = Field("attrs", read_attrs)

    def __init__(
        self,
        functions: Mapping[Any, Function] | None = None,
        type_definitions: Mapping[Any, TypeData] | None = None,
        attrs: Mapping[str, object] | None = None,
        global_infos: Mapping[str, object] | None = None,
    ) -> None:
        attrs = {**(attrs or {}), "global_infos": dict(global_infos)} if global_infos else attrs
        super().__init__(write_attrs(by_text(functions)), write_attrs(by_text(type_definitions)), write_attrs(attrs))

    @classmethod
    def from_expr(
        cls,
        expr: Expr,
        functions: Mapping[Any, Function] | None = None,
        type_defs: Mapping[Any, TypeData] | None = None,
    ) -> "Module":
        """The module whose `main` is `expr` or, if that is no Function, a function of its free variables."""
        main = expr if isinstance(expr, Function) else Function(_core.free_variables(expr)[0], expr)
        return cls({**by_text(functions), "main": main}, type_defs)

    def __getitem__(self, name: Name) -> Any:
        """A function or, for a GlobalTypeVar, a TypeData."""
        return look_up(dict(self._field("types" if isinstance(name, GlobalTypeVar) else "functions")), name)

    def __setitem__(self, name: Name, definition: Function | TypeData) -> None:
        functions, types = dict(self._field("functions")), dict(self._field("types"))
        (types if isinstance(definition, TypeData) else functions)[text_of(name)] = definition
        self._become(Module(functions, types, self.attrs))

    def __contains__(self, name: Name) -> bool:
        return text_of(name) in dict(self._field("types" if isinstance(name, GlobalTypeVar) else "functions"))

    __iter__ = None  # Otherwise Python would iterate by indexing.

    def get_global_var(self, name: str) -> GlobalVar:
        """The name of one of the module's functions, as an expression."""
        look_up(dict(self._field("functions")), name)
        return GlobalVar(name)

    def get_type(self, name: str) -> tuple[Any, ...]:
        """A data type's GlobalTypeVar, followed by its constructors."""
        data = look_up(dict(self._field("types")), name)
        return (data.header, *data.constructors)

    def import_prelude(self) -> None:
        """Adds the types List and Option, and the functions on them, such as map and foldl."""
        self._become(_core.with_prelude(self))

    def __deepcopy__(self, memo: object = None) -> "Module":
        return Module(self.functions, self.type_definitions, self.attrs)

    __copy__ = __deepcopy__
