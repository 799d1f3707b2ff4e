"""ONNX Runtime's exceptions. Each is an `isomorph.Error` too."""

from collections.abc import Iterator
from contextlib import contextmanager

from isomorph import Error


class Fail(Error):
    """Whatever no other class covers."""


class InvalidArgument(Error):
    """A wrong name, type, rank, size or value."""


class NoSuchFile(Error):
    """A file cannot be read."""


class InvalidProtobuf(Error):
    """The bytes are no ONNX model."""


class InvalidGraph(Error):
    """The model breaks ONNX's rules."""


class NotImplemented(Error):
    """The model needs something that isomorph lacks."""


class RuntimeException(Error):
    """An operator cannot compute its result."""


class Misfit(Fail, RuntimeException):
    """Sizes do not fit together. ONNX Runtime raises one class or the other, by operator and release."""


class EPFail(Error):
    """Never raised, as there is one provider; clients catch it."""


# Nor are these, which clients may name too.
DeviceReset = EngineError = ModelLoadCanceled = ModelLoaded = ModelRequiresCompilation = NoModel = NotFound = EPFail


class BadCall(Error, ValueError):
    """An input is missing, or the providers are malformed."""


class NoCapsule(Error, TypeError):
    """What was given cannot be read through DLPack."""


class CannotShare(Error, BufferError):
    """A value cannot be given through DLPack without a copy."""


class BadBinding(InvalidArgument, BadCall, RuntimeError):
    """A value or a buffer does not fit. ONNX Runtime reports these by Python's own classes."""


KINDS: dict[str, type[Error]] = {
    "bad-input": InvalidArgument,
    "bad-option": InvalidArgument,
    "bad-value": InvalidArgument,
    "io": NoSuchFile,
    "bad-file": InvalidProtobuf,
    "invalid-model": InvalidGraph,
    "unsupported": NotImplemented,
    "shape-mismatch": Misfit,
}


def translated(error: Error, kind: type[Error] | None = None) -> Error:
    return (kind or KINDS.get(error.code, Fail))(str(error), error.code, error.cause, error.remedy, error.where)


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except Fail:
        raise
    except Error as problem:
        raise translated(problem) from None
