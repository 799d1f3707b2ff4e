"""`tvm.target`"""

from collections.abc import Mapping
from typing import Self

from isomorph.compat._alias import not_offered, refuse_other_names

__getattr__ = refuse_other_names(__name__)


class Target:
    """Every "llvm" target means this machine's CPU: the code is run here, never saved."""

    def __init__(self, target: "str | Mapping[str, object] | Target", host: "str | Target | None" = None) -> None:
        self._text = str(target.get("kind") if isinstance(target, Mapping) else target)
        if self._text.partition(" ")[0] != "llvm":
            raise not_offered(f"tvm.target.Target({self._text!r})")

    def __str__(self) -> str:
        return self._text

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        pass
