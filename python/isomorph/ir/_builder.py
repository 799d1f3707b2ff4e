"""Builds blocks statement by statement."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from isomorph._error import error
from isomorph.ir._expressions import Binding, Expr, If, Let, Var


@dataclass
class Scope:
    bindings: list[Binding] = field(default_factory=list)
    result: Expr | None = None
    open_if: tuple[Expr, Expr] | None = None
    """The condition and the true branch of an If that waits for its false branch."""

    def close(self) -> Expr:
        if self.result is None:
            raise error("bad-input", "the scope has no result", "call ret(), or follow if_scope() with else_scope()")
        return Let.block(self.bindings, self.result) if self.bindings else self.result


class ScopeBuilder:
    """Collects bindings with `let`, and a result with `ret`; `get` gives the whole expression."""

    def __init__(self) -> None:
        self._scopes = [Scope()]

    def let(self, var: str | Var, value: Expr) -> Var:
        """Binds a variable, or a new one of that name, and returns it."""
        bound = Var(var) if isinstance(var, str) else var
        self._scopes[-1].bindings.append(Binding(bound, value))
        return bound

    def ret(self, value: Expr) -> None:
        """Sets the result of the innermost scope."""
        if self._scopes[-1].result is not None:
            raise error("bad-input", "the scope already has a result", "call ret() once in each scope")
        self._scopes[-1].result = value

    @contextmanager
    def if_scope(self, cond: Expr) -> Iterator[None]:
        """Collects the true branch of an If. `else_scope` must follow."""
        self._scopes.append(Scope())
        yield
        branch = self._scopes.pop().close()
        self._scopes[-1].open_if = (cond, branch)

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        """Collects the false branch, and makes the If the result of the enclosing scope."""
        open_if = self._scopes[-1].open_if
        if open_if is None:
            raise error("bad-input", "else_scope() has no If to finish", "use if_scope() first")
        self._scopes.append(Scope())
        yield
        branch = self._scopes.pop().close()
        self.ret(If(*open_if, branch))

    def get(self) -> Expr:
        """All that was built."""
        return self._scopes[0].close()
