"""Means to test the compiler itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from isomorph import _core
from isomorph._check import faulty_rewrite
from isomorph._model import Model, as_dict
from isomorph._options import Source, open_source, options
from isomorph.ir import Module

__all__ = [
    "compile_count",
    "compile_logged",
    "evaluate",
    "forced_hash_collisions",
    "interpret",
    "planted_fault",
    "rewrite_names",
]


def interpret(
    source: Source,
    feeds: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    seed: int | None = None,
    newer_opsets: bool = False,
) -> dict[str, Any]:
    """Runs a model in the reference interpreter, from the operators' formulas alone. It is slow."""
    settings = options(outputs=outputs, seed=seed, newer_opsets=newer_opsets)
    return _core.interpret(open_source(source).kept(), as_dict(feeds, "feeds"), settings)


def evaluate(module: Module, *arguments: Any) -> Any:
    """Runs the function `main` of a module in the reference interpreter."""
    return _core.evaluate(module, arguments)


def compile_count(model: Model) -> int:
    """How often the compiler has run for the model: 0 after a cached start, and once more for each further variant."""
    return model._compiled.compiles()


def rewrite_names() -> list[str]:
    """The names of all optional rewrites and choices of kernel, sorted."""
    return _core.rewrite_names()


def compile_logged(
    source: Source, *, limit: int | None = None, **arguments: Any
) -> tuple[Model, Callable[[], list[tuple[str, str]]]]:
    """`compile`, with the same arguments, which also logs what it does. It never uses a cached executable.

    Returns the model, and a function that lists the `(rewrite, node)` firings so far, in order. Variants that later
    calls need add to them. Once `limit` are logged, every rewrite is refused, and only forced choices are added.
    """
    settings = options(**arguments)
    log = settings.log_rewrites(limit)
    compiled = _core.compile(open_source(source), settings)
    return Model(compiled, arguments.get("threads")), log.firings


@contextmanager
def planted_fault(rewrite: str) -> Iterator[None]:
    """Makes `check` and `diff`, on this thread, add 1 to the operations of each node at which that rewrite fires."""
    token = faulty_rewrite.set(rewrite)
    try:
        yield
    finally:
        faulty_rewrite.reset(token)


@contextmanager
def forced_hash_collisions() -> Iterator[None]:
    """Gives every structural key one hash meanwhile, which must change nothing but speed."""
    _core.force_hash_collisions(True)
    try:
        yield
    finally:
        _core.force_hash_collisions(False)
