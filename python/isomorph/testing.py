"""Means to test the compiler itself."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from isomorph import _core
from isomorph._model import Model, as_dict
from isomorph._options import OnnxSource, onnx_source, options
from isomorph.ir import Module

__all__ = ["compile_count", "evaluate", "forced_hash_collisions", "interpret"]


def interpret(
    source: OnnxSource,
    feeds: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    seed: int | None = None,
) -> dict[str, Any]:
    """Runs an ONNX model in the reference interpreter, from the operators' formulas alone. It is slow."""
    return _core.interpret(onnx_source(source), as_dict(feeds, "feeds"), options(outputs=outputs, seed=seed))


def evaluate(module: Module, *arguments: Any) -> Any:
    """Runs the function `main` of a module in the reference interpreter."""
    return _core.evaluate(module, arguments)


def compile_count(model: Model) -> int:
    """How often the compiler has run for the model: 0 after a cached start, and once more for each further variant."""
    return model._compiled.compiles()


@contextmanager
def forced_hash_collisions() -> Iterator[None]:
    """Gives every structural key one hash meanwhile, which must change nothing but speed."""
    _core.force_hash_collisions(True)
    try:
        yield
    finally:
        _core.force_hash_collisions(False)
