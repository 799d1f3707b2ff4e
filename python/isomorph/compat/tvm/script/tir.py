"""`tvm.script.tir`, known as `T`: only what declares a symbolic size."""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.script._parser import SymbolDeclaration

__getattr__ = refuse_other_names(__name__)


def int64(value: int | None = None, *, is_size_var: bool = False) -> int | SymbolDeclaration:
    """`n = T.int64()` names the symbol that shapes write as "n"."""
    return SymbolDeclaration() if value is None else value
