"""`tvm.script.ir`, known as `I`."""

from isomorph.compat._alias import refuse_other_names
from isomorph.ir import Function, GlobalVar, Module
from isomorph.transform import infer_types

__getattr__ = refuse_other_names(__name__)


def ir_module(definitions: type) -> Module:
    """Makes a module of a class whose members are `@R.function`s."""
    return infer_types(Module({name: item for name, item in vars(definitions).items() if isinstance(item, Function)}))
