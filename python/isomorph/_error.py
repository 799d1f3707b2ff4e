class Error(Exception):
    """The base class of every error that isomorph raises. Its text names the place, the cause and the remedy.

    Attributes:
        code: The kind of error, such as "bad-input" or "unsupported".
        cause: What went wrong.
        remedy: What to do about it.
        where: The file, node or input, if one is known.
    """

    __module__ = "isomorph"

    def __init__(self, text: str, code: str = "", cause: str = "", remedy: str = "", where: str = "") -> None:
        super().__init__(text)
        self.code, self.cause, self.remedy, self.where = code, cause, remedy, where


class OutOfMemoryError(Error, MemoryError):
    """The Error "out-of-memory", which is caught as Python's own too."""


def error(code: str, cause: str, remedy: str, kind: type[Error] = Error) -> Error:
    """An error laid out as the compiler's own are."""
    return kind(f"error[{code}]\n  cause:  {cause}\n  remedy: {remedy}", code, cause, remedy)
