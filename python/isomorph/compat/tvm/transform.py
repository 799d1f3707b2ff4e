"""`tvm.transform`"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

from isomorph.compat._alias import not_offered, refuse_other_names
from isomorph.ir import Module

__getattr__ = refuse_other_names(__name__)


class PassContext:
    """Sets `opt_level` for a build, and which named passes a Sequential skips. `config` is for TVM's own passes."""

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Sequence[str] | None = None,
        disabled_pass: Sequence[str] | None = None,
        instruments: Sequence[object] | None = None,
        config: Mapping[str, object] | None = None,
    ) -> None:
        if instruments:
            raise not_offered("tvm.transform.PassContext(instruments=...)")
        self.opt_level = opt_level
        self.required_pass = list(required_pass or ())
        self.disabled_pass = list(disabled_pass or ())
        self.config = dict(config or {})

    @staticmethod
    def current() -> "PassContext":
        entered = _entered.get()
        return entered[-1] if entered else PassContext()

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *raised: object) -> None:
        _entered.set(_entered.get()[:-1])


_entered: ContextVar[tuple[PassContext, ...]] = ContextVar("entered", default=())


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Module], Module]

    def __call__(self, mod: Module) -> Module:
        return self.run(mod)


def Sequential(passes: Sequence[Callable[[Module], Module]] = (), opt_level: int = 0, name: str = "sequential") -> Pass:
    def run(mod: Module) -> Module:
        for step in passes:
            if not (isinstance(step, Pass) and step.name in PassContext.current().disabled_pass):
                mod = step(mod)
        return mod

    return Pass(name, run)


def pass_maker(name: str, run: Callable[[Module], Module]) -> Callable[[], Pass]:
    """In TVM, `InferType` is no pass, but `InferType()` is."""
    return lambda: Pass(name, run)
