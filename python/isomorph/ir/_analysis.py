"""Questions about terms. Nothing here recurses, so terms may be of any depth."""

from collections.abc import Callable

from isomorph import _core
from isomorph._core import Dim
from isomorph._error import Error
from isomorph.ir._data import Match, Pattern
from isomorph.ir._expressions import Expr, Function, Var
from isomorph.ir._module import Module
from isomorph.ir._node import Boxed, Node
from isomorph.ir._types import Type


class MismatchError(Error, ValueError):
    """Two terms are not structurally equal. `lhs_path` and `rhs_path` lead to the first difference."""

    lhs_path: str
    rhs_path: str


def as_node(value: object) -> Node:
    return value if isinstance(value, Node) else Boxed(value)


def structural_equal(lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False) -> bool:
    """Whether two nodes, or lists or dicts of them, are the same program. Names of variables do not count.

    Args:
        map_free_vars: Free variables match by a one-to-one pairing that keeps their types, not by identity.
        skip_tensor_content: Constants of one type and shape are equal.
    """
    return _core.structural_equal(as_node(lhs), as_node(rhs), bool(map_free_vars), bool(skip_tensor_content))


def structural_hash(node: object, map_free_vars: bool = False, skip_tensor_content: bool = False) -> int:
    """64 bits on which structurally equal terms agree. A closed term's hash is the same in every process."""
    return _core.structural_hash(as_node(node), bool(map_free_vars), bool(skip_tensor_content))


def assert_structural_equal(
    lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> None:
    """Raises a MismatchError, which marks the first difference in both texts, unless `structural_equal` holds."""
    found = _core.first_mismatch(as_node(lhs), as_node(rhs), bool(map_free_vars), bool(skip_tensor_content))
    if found is not None:
        report, lhs_path, rhs_path = found
        mismatch = MismatchError(report, "mismatch", report)
        mismatch.lhs_path, mismatch.rhs_path = lhs_path, rhs_path
        raise mismatch


def parse(text: str, source_name: str = "<text>") -> Module:
    """Reads the text form, which `str(module)` writes. An Error points at the line and column."""
    return _core.parse(text, source_name)


def verify(module: Module) -> None:
    """Raises an Error unless every variable, symbol, global and constructor that is used is in scope."""
    _core.verify(module)


def infer_type(expr: Expr, module: Module | None = None) -> Type:
    """The type of an expression whose free variables are annotated. `module` defines its globals."""
    return _core.infer_type(expr, module or Module())


def free_vars(expr: Node) -> list[Var]:
    """The variables that `expr` uses but does not bind, in order of first use."""
    return _core.free_variables(expr)[0]


def free_symbols(node: Node) -> list[Dim]:
    """The symbols that a term uses, in its variables' types too, but does not bind; in order of first use."""
    return _core.free_variables(node)[1]


def post_order_visit(expr: Node, visit: Callable[[Node], object]) -> None:
    """Calls `visit` once on each distinct node, children first."""
    _core.post_order_visit(expr, visit)


def unmatched_cases(match: Match, mod: Module | None = None) -> list[Pattern]:
    """Patterns that together cover the values which no clause fits. `mod` defines the data types."""
    return _core.unmatched_cases(match, mod or Module())


def extract_fused_functions(mod: Module) -> dict[int, Function]:
    """Fuses the module, and gives each distinct group of operators under its structural hash.

    A function whose hash another has taken moves to the next free integer.
    """
    return _core.extract_fused_functions(mod)
