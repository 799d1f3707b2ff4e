"""Algebraic data types, and pattern matching."""

from collections.abc import Sequence

from isomorph.ir._expressions import Expr, Named, Var
from isomorph.ir._node import Field, Node
from isomorph.ir._types import GlobalTypeVar, Type, TypeVar


class Constructor(Named, kind="constructor"):
    """One form of the data type `belong_to`, with fields of the types `inputs`. Calling it builds a value."""

    name_hint = Field[str]("name")
    inputs = Field[list[Type]]("fields")
    belong_to = Field("type_name", GlobalTypeVar)

    def __init__(self, name_hint: str, inputs: Sequence[Type], belong_to: GlobalTypeVar) -> None:
        super().__init__(name_hint, inputs, belong_to.name_hint)


class TypeData(Type, kind="type_data"):
    """The definition of an algebraic data type."""

    header = Field[GlobalTypeVar]("header")
    type_vars = Field[list[TypeVar]]("type_params")
    constructors = Field[list[Constructor]]("constructors")

    def __init__(
        self, header: GlobalTypeVar, type_vars: Sequence[TypeVar], constructors: Sequence[Constructor]
    ) -> None:
        super().__init__(header, type_vars, constructors)


class Pattern(Node):
    """The base class of patterns."""


class PatternWildcard(Pattern, kind="pattern_wildcard"):
    """Fits any value."""

    def __init__(self) -> None:
        super().__init__()


class PatternVar(Pattern, kind="pattern_var"):
    """Fits any value, and binds `var` to it."""

    var = Field[Var]("var")

    def __init__(self, var: Var) -> None:
        super().__init__(var)


class PatternConstructor(Pattern, kind="pattern_constructor"):
    """Fits a value that `constructor` made, if `patterns` fit its fields."""

    constructor = Field[Constructor]("constructor")
    patterns = Field[list[Pattern]]("patterns")

    def __init__(self, constructor: Constructor, patterns: Sequence[Pattern] | None = None) -> None:
        super().__init__(constructor, patterns)


class PatternTuple(Pattern, kind="pattern_tuple"):
    """Fits a tuple, if `patterns` fit its fields."""

    patterns = Field[list[Pattern]]("patterns")

    def __init__(self, patterns: Sequence[Pattern] | None = None) -> None:
        super().__init__(patterns)


class Clause(Node, kind="clause"):
    """A pattern, and the expression in which its variables are bound."""

    lhs = Field[Pattern]("pattern")
    rhs = Field[Expr]("body")

    def __init__(self, lhs: Pattern, rhs: Expr) -> None:
        super().__init__(lhs, rhs)


class Match(Expr, kind="match"):
    """Takes the first clause that fits `data`. Inference requires the clauses of a `complete` match to cover all."""

    data = Field[Expr]("value")
    clauses = Field[list[Clause]]("clauses")
    complete = Field[bool]("complete")

    def __init__(self, data: Expr, clauses: Sequence[Clause], complete: bool = True) -> None:
        super().__init__(data, clauses, bool(complete))
