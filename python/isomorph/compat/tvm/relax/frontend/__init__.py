"""`tvm.relax.frontend`"""

from isomorph import ir
from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.relax.frontend import onnx

__getattr__ = refuse_other_names(__name__)


def detach_params(mod: ir.Module) -> tuple[ir.Module, dict[str, list[ir.Array]]]:
    """The module without its functions' attribute "params", and those weights by function name."""
    functions, weights = {}, {}
    for name, function in mod.functions.items():
        attrs = function.attrs
        if "params" in attrs:
            weights[name.name_hint] = [constant.data for constant in attrs.pop("params")]
        functions[name] = function.replace(attrs=attrs)
    return ir.Module(functions, mod.type_definitions, mod.attrs), weights
