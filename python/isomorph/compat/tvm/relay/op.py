"""`tvm.relay.op`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.ir import Op
from isomorph.ir.op import add, divide, multiply, subtract

__getattr__ = refuse_other_names(__name__)

# So that `call.op == get(name)` holds for the calls that `tvm.relay` builds.
_RENAMED = {"negative": "negate", "reshape": "with_shape", "transpose": "permute_dims", "cast": "astype"}


def get(op_name: str) -> Op:
    return Op.get(_RENAMED.get(op_name, op_name))
