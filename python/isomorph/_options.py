"""Checks the arguments of `compile` and its kin, and puts them in the form that the compiler takes."""

import copyreg
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from isomorph import _core
from isomorph._error import error
from isomorph._late_imports import forks_waiting

if TYPE_CHECKING:
    from isomorph.ir import Module


class Serialisable(Protocol):
    """Stands for `onnx.ModelProto`, which need not be installed."""

    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | Serialisable | Module | _core.Source"
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
Cache: TypeAlias = bool | Literal["weights"]
Pass: TypeAlias = Callable[["Module"], "Module"]


def require(holds: bool, name: str, value: object, remedy: str) -> None:
    if not holds:
        raise error("bad-option", f"{name} cannot be {value!r:.200}", remedy)


def is_integer(value: object, low: int, high: int = 2**63 - 1) -> bool:
    return isinstance(value, Integral) and low <= int(value) <= high


def file_name(path: str | os.PathLike[str]) -> bytes:
    require(isinstance(path, str | os.PathLike), "a path", path, "pass a str or a pathlib.Path")
    name = os.fsencode(path)
    require(b"\0" not in name, "a path", path, "pass the content of a file as bytes, not as str")
    return name


def thread_count(threads: int | None) -> int:
    require(threads is None or is_integer(threads, 1, 2**31 - 1), "threads", threads, "give 1 or more, or None for all")
    return int(threads or 0)


def flag(name: str, value: object) -> bool:
    require(not isinstance(value, str | bytes), name, value, "give True or False")
    return bool(value)


def source_in_memory(model: bytes, external: dict[str, bytes] | None = None) -> _core.Source:
    """Pickles refer to this by name."""
    return _core.Source.memory(model, external or {}, b"")


copyreg.pickle(_core.Source, lambda source: (source_in_memory, source.contents()))


def open_source(source: Source) -> _core.Source:
    """Opens the model, unless it is open already."""
    if isinstance(source, _core.Source):
        return source
    if isinstance(source, _core.Node):
        return _core.Source.module(source)
    if isinstance(source, str | os.PathLike):
        return _core.Source.file(file_name(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return source_in_memory(bytes(source))
    require(
        hasattr(source, "SerializeToString"),
        "the model",
        source,
        "pass a path, bytes, an onnx.ModelProto or an ir.Module",
    )
    return source_in_memory(source.SerializeToString())


def dimensions(name: str, shape: Sequence[int | str | None]) -> list[int | str]:
    valid = isinstance(shape, tuple | list) and all(isinstance(d, str | None) or is_integer(d, 0) for d in shape)
    require(valid, f"shapes[{name!r}]", shape, 'give a tuple of sizes, names or None, such as (1, 3, "height", None)')
    return [size or "" if isinstance(size, str | None) else int(size) for size in shape]


def checked_pass(transform: Pass) -> tuple[str, Pass]:
    with forks_waiting():
        from isomorph.ir import Module

    require(callable(transform), "a pass", transform, "give a function from a Module to a Module")
    name = getattr(transform, "__name__", type(transform).__name__)

    def run(module: Module) -> Module:
        result = transform(module)
        require(isinstance(result, Module), f"the result of the pass {name}", result, "return a Module")
        return result

    return name, run


def options(
    shapes: Shapes | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    target: str | Sequence[str] = "host",
    precision: str = "f32",
    opt_level: int = 3,
    threads: int | None = None,
    seed: int | None = None,
    cache: Cache = True,
    passes: Sequence[Pass] = (),
    exact: bool = False,
    newer_opsets: bool = False,
    padding: str = "compute",
) -> _core.Options:
    require(isinstance(shapes, Mapping | None), "shapes", shapes, "give a dict from input name to shape")
    require(isinstance(constants, Mapping | None), "constants", constants, "give a dict from input name to value")
    named = outputs is None or (isinstance(outputs, tuple | list) and len(outputs) > 0)
    require(named, "outputs", outputs, "give a list of names, or None for the model's own outputs")
    targets = target if isinstance(target, tuple | list) else [target]
    listed = len(targets) > 0 and all(isinstance(name, str) for name in targets)
    require(listed, "target", target, 'give a name such as "host" or "x86-64-v3", or a list of names')
    require(isinstance(precision, str), "precision", precision, 'give "f32" or "bf16"')
    require(isinstance(padding, str), "padding", padding, 'give "compute" or "skip"')
    require(is_integer(opt_level, 0, 3), "opt_level", opt_level, "give 0, 1, 2 or 3")
    require(seed is None or is_integer(seed, -(2**63)), "seed", seed, "give an integer that fits 64 bits, or None")
    require(not isinstance(cache, str | bytes) or cache == "weights", "cache", cache, 'give True, False or "weights"')
    require(isinstance(passes, tuple | list), "passes", passes, "give a list of functions from a Module to a Module")
    return _core.Options(
        shapes={name: dimensions(name, shape) for name, shape in (shapes or {}).items()},
        constants=dict(constants or {}),
        outputs=list(outputs or ()),
        target=",".join(map(str, targets)),
        precision=precision,
        padding=padding,
        opt_level=int(opt_level),
        threads=thread_count(threads),
        seed=None if seed is None else int(seed),
        cache=bool(cache),
        cache_weights=isinstance(cache, str),
        exact=flag("exact", exact),
        newer_opsets=flag("newer_opsets", newer_opsets),
        passes=[checked_pass(transform) for transform in passes],
    )
