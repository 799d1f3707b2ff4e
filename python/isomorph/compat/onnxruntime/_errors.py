"""ONNX Runtime's exceptions. Each is an `isomorph.Error` too."""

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
    """Sizes do not fit together."""


class EPFail(Error):
    """Never raised, as there is one provider; clients catch it."""


class BadCall(Error, ValueError):
    """An input is missing, or the providers are malformed."""


KINDS: dict[str, type[Error]] = {
    "bad-input": InvalidArgument,
    "bad-option": InvalidArgument,
    "bad-value": InvalidArgument,
    "io": NoSuchFile,
    "bad-file": InvalidProtobuf,
    "invalid-model": InvalidGraph,
    "unsupported": NotImplemented,
    "shape-mismatch": RuntimeException,
}


def translated(error: Error) -> Error:
    return KINDS.get(error.code, Fail)(str(error), error.code, error.cause, error.remedy, error.where)
