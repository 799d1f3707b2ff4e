import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from isomorph import _core
from isomorph._error import error
from isomorph._options import (
    Cache,
    Pass,
    Shapes,
    Source,
    file_name,
    flag,
    open_source,
    options,
    thread_count,
)
from isomorph._state import State

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from isomorph.ir import Module


class ValueInfo(NamedTuple):
    """An input or output of a model."""

    name: str
    dtype: np.dtype[Any]
    """Of the tensor, of a sequence's tensors or of a map's values. Strings are `object`."""
    shape: tuple[int | str | None, ...] | None
    """A size, a name or None for each dimension; None if the rank is unknown or the value is no tensor."""
    kind: str
    """One of "tensor", "sequence", "map" and "other"."""
    optional: bool
    """Whether the value may be None."""


class Model:
    """A compiled model, as `compile` and `load` return it. Several threads may run it at once."""

    __module__ = "isomorph"

    def __init__(
        self, compiled: _core.Model, threads: int | None, recompile: "Callable[[], Model] | None" = None
    ) -> None:
        self._compiled, self._threads, self._recompile = compiled, threads, recompile

    @property
    def inputs(self) -> list[ValueInfo]:
        """What `run` takes, in the graph's order."""
        return [ValueInfo(*fields) for fields in self._compiled.inputs()]

    @property
    def outputs(self) -> list[ValueInfo]:
        """What `run` returns, in the graph's order."""
        return [ValueInfo(*fields) for fields in self._compiled.outputs()]

    @property
    def metadata(self) -> dict[str, str]:
        """The file's `metadata_props`."""
        return self._compiled.metadata()

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        *,
        out: "Mapping[str, NDArray[Any]] | None" = None,
        state: State | None = None,
    ) -> dict[str, Any]:
        """Runs the model, and returns its outputs by name, in the graph's order. The caller owns them.

        The inputs are never written. Other Python threads run meanwhile, and Ctrl-C stops the call. A call that raises
        leaves `out` and `state` as they were.

        Args:
            feeds: A value for each input's name. A tensor is a NumPy array or scalar of the input's type, in any
                layout, or plain Python numbers; strings are `str`. A sequence is a list, a map is a dict, and an
                empty optional is None.
            out: Arrays of the outputs' own types and shapes, which are filled and returned in place of new ones.
            state: Feeds its inputs, and keeps the outputs that feed them, which are not returned. A carried input is
                set by giving it in `feeds`.

        Raises:
            Error: An input has the wrong name, type, rank or size, or an operator meets a value that it cannot take.
        """
        if state is not None and not (isinstance(state, State) and state._model is self._compiled):
            raise error("bad-input", "state is no state of this model", "pass what this model's `state` returned")
        given = feeds if type(feeds) is dict else as_dict(feeds, "feeds")
        if state is None and out is None:
            return self._compiled.run(given)
        runner = self._compiled if state is None else state._held
        # After a plain call, Python would raise a late Ctrl-C here, with the changes made. After unpacking it does not.
        if out is None:
            (outputs,) = map(runner.run, (given,))
        else:
            (outputs,) = map(runner.run_into, (given,), (out if type(out) is dict else as_dict(out, "out"),))
        return outputs

    def state(self, carried: Mapping[str, str]) -> State:
        """A new state for `run`, such as a decoder's keys and values. Tensors that grow do so in place.

        It holds zeros. A size that the other feeds or the operators fix takes that value; the rest start at 0.

        Args:
            carried: For each input that the state feeds, the output that it comes from:
                `{"past.0.key": "present.0.key"}`.

        Raises:
            Error: A name is unknown, or an output does not have its input's type and rank.
        """
        if not isinstance(carried, Mapping):
            cause = f"carried is of type {type(carried).__name__}"
            raise error("bad-input", cause, 'pass a dict from input to output, such as {"past": "present"}')
        return State(self._compiled, self._compiled.state(dict(carried)))

    def call(self, function: str, *arguments: Any) -> Any:
        """Calls any function of a compiled `isomorph.ir.Module` by name. The arguments are copied."""
        return self._compiled.call(function, arguments)

    def as_text(self) -> str:
        """The bytecode and the constant pool."""
        return self._compiled.as_text()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.iso` file, whole or not at all: code for each target, weights, signature and metadata.

        Raises:
            Error: The file cannot be written, or an input decides the model's structure. Then `compile` must be
                given that input in `shapes` or `constants`.
        """
        self._compiled.save(file_name(path))

    def to_bytes(self) -> bytes:
        """What `save` would write, which `load` takes too."""
        return self._compiled.to_bytes()

    def trim(self) -> None:
        """Gives idle working memory back to the system."""
        self._compiled.trim()

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[bytes, ...]]:
        if self._recompile is not None:
            return self._recompile, ()
        return partial(load, threads=self._threads), (self.to_bytes(),)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(value.name for value in values) for values in (self.inputs, self.outputs))
        return f"<isomorph.Model ({inputs}) -> ({outputs})>"


def as_dict(values: Mapping[str, Any] | None, argument: str) -> dict[str, Any]:
    if not isinstance(values, Mapping | None):
        cause = f"{argument} is of type {type(values).__name__}"
        raise error("bad-input", cause, 'pass a dict from name to array, such as {"x": array}')
    return dict(values or {})


def compile(
    source: Source,
    shapes: Shapes | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    target: str | Sequence[str] = "host",
    precision: str = "f32",
    *,
    exact: bool = False,
    padding: str = "compute",
    opt_level: int = 3,
    threads: int | None = None,
    seed: int | None = None,
    cache: Cache = True,
    newer_opsets: bool = False,
    passes: Sequence[Pass] = (),
) -> Model:
    """Compiles a model to machine code. One compile serves every size of its symbolic dimensions.

    A long compile shows its progress if standard error is a terminal.

    Args:
        source: The path of an ONNX file or of IR text, its bytes, an `onnx.ModelProto` or an `isomorph.ir.Module`.
        shapes: Shapes in place of the inputs' declared ones, such as `{"x": (1, 3, "height", "width")}`.
        constants: Inputs that are fixed now, such as `{"sr": 16000}`. `run` no longer takes them.
        outputs: The names of the values to return, which may be intermediate ones.
        target: "host" for this CPU, "x86-64", "x86-64-v3", "x86-64-v4", "aarch64" or LLVM's name for a CPU, such as
            "znver4". Of a list, `save` stores the code for each, and `run` uses the best that this CPU has.
        precision: "bf16" rounds the factors of convolutions and matrix products to bfloat16, and sums in f32. If the
            target has no dot products for that, the model runs in f32, with a warning.
        exact: Keeps the model's own arithmetic, step by step, still on tuned kernels.
        padding: "skip" gives zeros at the positions that the attention mask hides, and saves their work.
        opt_level: From 0 to 3. At 0 there is no fusion, layout change or tuned kernel.
        threads: How many threads a run may use; by default, one for each CPU. Any count gives the same bits.
        seed: Makes random operators repeat.
        cache: Whether to use the disk cache, in `$ISOMORPH_CACHE_DIR` or else `$XDG_CACHE_HOME/isomorph`. Weights
            that are given in memory are written there only with "weights".
        newer_opsets: Reads an opset that is newer than isomorph knows as the newest known, instead of refusing it.
        passes: Functions from a Module to a Module, run in order before the built-in passes.

    Raises:
        Error: The file is missing or damaged, it has unsupported operators (all are listed), or an option is wrong.
    """
    more: dict[str, Any] = {"exact": exact, "opt_level": opt_level, "threads": threads, "seed": seed, "cache": cache}
    more |= {"padding": padding, "newer_opsets": newer_opsets, "passes": passes}
    settings = options(shapes, constants, outputs, target, precision, **more)
    opened = open_source(source)
    compiled = _core.compile(opened, settings)
    for message in compiled.warnings():
        warnings.warn(message, stacklevel=2)
    if not compiled.structure_depends_on_inputs():
        return Model(compiled, threads)
    # No `.iso` file can hold such a model, so it keeps what a pickle needs to compile it again.
    arguments = (opened.kept(), *deepcopy((dict(shapes or {}), dict(constants or {}), outputs, target)), precision)
    return Model(compiled, threads, partial(compile, *arguments, **more))


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview, *, threads: int | None = None, share: bool = False
) -> Model:
    """Opens a `.iso` file, without the compiler. It holds machine code: trust it as you would a shared library.

    Args:
        source: The file's path, or its content.
        threads: How many threads a run may use; by default, one for each CPU.
        share: Keeps the file mapped, so that processes share its weights. It must then not be written over in place.

    Raises:
        Error: The file is missing, cut, damaged or of a newer format, or this CPU can run none of its targets.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_core.load_bytes(bytes(source), thread_count(threads)), threads)
    return Model(_core.load_file(file_name(source), thread_count(threads), flag("share", share)), threads)


def from_onnx(source: Source, shapes: Shapes | None = None, *, newer_opsets: bool = False) -> "Module":
    """Imports an ONNX model as a module, whose function `main` returns the tuple of the model's outputs.

    The arguments are those of `compile`.
    """
    return _core.import_module(open_source(source), options(shapes, newer_opsets=newer_opsets))
