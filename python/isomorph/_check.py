"""Holding a compiled model against the interpreter, as the commands `check` and `diff` do."""

import math
import os
from collections.abc import Mapping
from contextvars import ContextVar
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from isomorph import _core, _options
from isomorph._late_imports import forks_waiting
from isomorph._model import as_dict
from isomorph._options import Source, file_name, open_source, require

if TYPE_CHECKING:
    from numpy.typing import NDArray

faulty_rewrite: ContextVar[str] = ContextVar("faulty_rewrite", default="")
"""Set by `isomorph.testing.planted_fault`."""


class Comparison(NamedTuple):
    """How one value compares with its reference. It is true if they agree."""

    name: str
    problem: str
    """Empty if they agree."""
    elements: int
    outliers: int
    """How many elements are beyond the tolerance."""
    absolute_error: float
    """The largest; infinite if a NaN, a string, a shape or a type differs."""
    relative_error: float
    """The largest, over the size of the expected element plus that of a typical one."""
    tolerance: float
    """The relative tolerance that applied."""
    text: str

    def __bool__(self) -> bool:
        return not self.problem

    def __str__(self) -> str:
        return self.text


class CheckReport(NamedTuple):
    """What `check` found. It is true if every output agrees, and prints as a line for each."""

    outputs: dict[str, Comparison]
    random_inputs: list[str]
    """The inputs that were not given."""

    def __bool__(self) -> bool:
        return all(self.outputs.values())

    def __str__(self) -> str:
        return "\n".join(map(str, self.outputs.values()))


class Reproducer(NamedTuple):
    """A piece of a model on which `check` has failed, with the same options."""

    model: bytes
    """An ONNX file for an ONNX model, and IR text for any other."""
    feeds: "dict[str, NDArray[Any]]"
    nodes: list[str]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to `path`, and the feeds beside it with the suffix `.npz`. Both are private."""
        name = file_name(path)
        require(not name.endswith(b".npz"), "path", path, "name an .onnx or .ir file")
        _core.save_reproducer(name, self.model, self.feeds)

    def __repr__(self) -> str:
        return f"<isomorph.Reproducer of {', '.join(self.nodes)}>"


class Difference(NamedTuple):
    """Where a compiled model and the interpreter part. It prints as a few lines."""

    outputs: dict[str, Comparison]
    node: str | None
    """Such as `Conv "stem/conv"`."""
    value: Comparison | None
    """The first value that differs when all are exposed; None if that hides the fault, or ends in an error."""
    rewrite: str | None
    """The first rewrite with which the results differ; None if they do without any."""
    reproducer: Reproducer | None
    text: str

    def __str__(self) -> str:
        return self.text


def by_name(comparisons: list[tuple[Any, ...]]) -> dict[str, Comparison]:
    return {fields[0]: Comparison(*fields) for fields in comparisons}


def trial(
    source: Source, feeds: Mapping[str, Any] | None, rtol: float | None, atol: float | None, options: dict[str, Any]
) -> _core.Trial:
    for name, bound in {"rtol": rtol, "atol": atol}.items():
        valid = bound is None or (isinstance(bound, Real) and 0 <= bound < math.inf)
        require(valid, name, bound, "give a number of 0 or more, or None for the default")
    settings = _options.options(**options)
    if faulty_rewrite.get():
        settings.plant_fault(faulty_rewrite.get())
    return _core.Trial(open_source(source).kept(), as_dict(feeds, "feeds"), settings, rtol, atol)


def check(
    source: Source,
    feeds: Mapping[str, Any] | None = None,
    *,
    expected: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> CheckReport:
    """Compiles and runs a model, and compares each output with the reference interpreter's.

    Args:
        source: As for `compile`. With `expected`, also the path or content of a `.iso` file.
        feeds: As for `run`. Inputs that are not given are seeded random values.
        expected: A value for each output's name, in place of the interpreter's.
        rtol: A float agrees if it is within `atol + rtol * abs(expected)`. The default follows the model's types.
        atol: By default, `rtol` times the size of a typical element.
        options: Those of `compile`. Random operators have the seed 0 unless one is given.

    Raises:
        Error: The model cannot be compiled or run, or `expected` does not name just the outputs.
    """
    made = trial(source, feeds, rtol, atol, options)
    outputs = made.check(None if expected is None else as_dict(expected, "expected"))
    return CheckReport(by_name(outputs), made.random_inputs())


def diff(
    source: Source,
    feeds: Mapping[str, Any] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> Difference | None:
    """Finds the node and the rewrite at which a compiled model parts from the interpreter; None if the two agree.

    With `output`, a small model that shows the difference is saved there. The other arguments are those of `check`.
    """
    with forks_waiting():
        from pathlib import Path

    made = trial(source, feeds, rtol, atol, options)
    if isinstance(source, str | os.PathLike) and output is not None and Path(output).exists():
        require(not Path(output).samefile(source), "output", output, "name another file than the model")
    found = made.diff()
    if found is None:
        return None
    outputs, node, value, rewrite, piece, text = found
    reproducer = None if piece is None else Reproducer(*piece)
    if reproducer is not None and output is not None:
        reproducer.save(output)
    first = None if value is None else Comparison(*value)
    return Difference(by_name(outputs), node or None, first, rewrite or None, reproducer, text)
