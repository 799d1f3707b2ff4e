"""`tvm.relay.prelude`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.ir import GlobalVar, Module

__getattr__ = refuse_other_names(__name__)


class Prelude:
    """Adds List, Option and their functions to `mod`. Each function is an attribute, such as `prelude.map`."""

    def __init__(self, mod: Module | None = None) -> None:
        self.mod = Module() if mod is None else mod
        self.mod.import_prelude()

    def __getattr__(self, name: str) -> GlobalVar:
        if name == "mod" or name not in self.mod:
            refuse_other_names(f"{__name__}.Prelude")(name)
        return GlobalVar(name)
