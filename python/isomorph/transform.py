"""Passes. A pass is a function from a Module to a Module; `isomorph.compile(..., passes=[...])` adds yours.

All but `infer_types` and `remove_unused_functions` give a module in normal form, whatever form they are given.
"""

from functools import cache
from typing import Any

from isomorph import _core, ir
from isomorph._error import error

__all__ = [
    "Mutator",
    "Visitor",
    "fold_constants",
    "infer_types",
    "inline_composites",
    "lift_lambdas",
    "merge_common_subexpressions",
    "normalize",
    "remove_dead_code",
    "remove_unused_functions",
    "simplify_graph",
]


def infer_types(module: ir.Module) -> ir.Module:
    """Gives every variable and function result its type, and changes nothing else. An ill-typed program is an Error."""
    return _core.infer_types(module)


def normalize(module: ir.Module) -> ir.Module:
    """Flattens the module into typed blocks of `var = op(atoms)`, where an atom is a Var or a Constant."""
    return _core.normalize(module)


def inline_composites(module: ir.Module) -> ir.Module:
    """Replaces each call of a composite operator, such as softmax, by its primitives."""
    return _core.inline_composites(normalize(module))


def fold_constants(module: ir.Module) -> ir.Module:
    """Computes the calls whose operands are constants."""
    return _core.fold_constants(normalize(module))


def merge_common_subexpressions(module: ir.Module) -> ir.Module:
    """Merges equal constants, and bindings that compute the same value without an effect."""
    return _core.merge_common_subexpressions(normalize(module))


def simplify_graph(module: ir.Module) -> ir.Module:
    """Applies the algebraic rewrites that precede fusion, after inlining composites."""
    return _core.simplify_graph(inline_composites(module))


def remove_dead_code(module: ir.Module) -> ir.Module:
    """Drops the bindings that have no use and no effect."""
    return _core.remove_dead_code(normalize(module))


def remove_unused_functions(module: ir.Module) -> ir.Module:
    """Drops the functions that `main` cannot reach."""
    return _core.remove_unused_functions(module)


def lift_lambdas(module: ir.Module) -> ir.Module:
    """Makes each local function a Closure of a global one. Equal functions share a global, named by its structure."""
    return _core.lift_lambdas(normalize(module))


class Visitor:
    """Walks a term of any depth, children first, and sees each distinct node once.

    Define a method for each kind of node that matters, named after its class: `visit_call`, `visit_var`,
    `visit_tuple_get_item`, `visit_op` and so on.
    """

    def visit(self, node: ir.Node) -> None:
        ir.post_order_visit(node, lambda part: _dispatch(self, part))


class Mutator:
    """Rebuilds a term of any depth, children first, keeping what is shared. An instance is a pass.

    Define methods as for a Visitor. Each gets a node whose children are already rebuilt, and returns its replacement,
    or None to keep it. A replacement need not be in normal form.
    """

    def visit(self, node: ir.Node) -> Any:
        self.__values: dict[ir.Expr, ir.Expr] = {}
        ir.post_order_visit(node, self.__note_bindings)
        return _core.map_terms(node, self.__replace)

    def __call__(self, module: ir.Module) -> ir.Module:
        rebuilt: ir.Module = self.visit(module)
        return rebuilt

    def value_of(self, expr: ir.Expr) -> ir.Expr:
        """The value that a variable is bound to in the term being visited; for anything else, `expr` itself.

        In normal form, this finds the call that gives an operand.
        """
        return self.__values.get(expr, expr)

    def __note_bindings(self, node: ir.Node) -> None:
        if isinstance(node, ir.Let):
            self.__values.update((binding.var, binding.value) for binding in node.bindings)

    def __replace(self, node: ir.Node) -> ir.Node:
        replacement = _dispatch(self, node)
        if not isinstance(replacement, ir.Node | None):
            cause = f"{type(self).__name__}.{_method_name(type(node).__name__)} returned {replacement!r:.200}"
            raise error("bad-input", cause, "return a node, or None to keep the node")
        return replacement or node


@cache
def _method_name(class_name: str) -> str:
    return "visit" + "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in class_name)


def _dispatch(walker: Visitor | Mutator, node: ir.Node) -> object:
    method = getattr(walker, _method_name(type(node).__name__), None)
    return None if method is None else method(node)
