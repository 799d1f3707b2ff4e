"""`tvm.ir`"""

from isomorph import ir
from isomorph._error import error
from isomorph.compat._alias import not_offered, refuse_other_names
from isomorph.compat.tvm import transform
from isomorph.ir import (
    Attrs,
    Constructor,
    FuncType,
    GlobalTypeVar,
    GlobalVar,
    IncompleteType,
    Node,
    Op,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeData,
    TypeKind,
    TypeRelation,
    TypeVar,
    assert_structural_equal,
    structural_equal,
    structural_hash,
)
from isomorph.ir import Module as IRModule

__getattr__ = refuse_other_names(__name__)

_RELATIONS = {"tvm.relay.type_relation.Broadcast": "broadcast", "tvm.relay.type_relation.Identity": "identity"}


class EnvFunc(ir.EnvFunc):
    @staticmethod
    def get(name: str) -> ir.EnvFunc:
        if name not in _RELATIONS:
            raise not_offered(f"tvm.ir.EnvFunc.get({name!r})")
        return EnvFunc(_RELATIONS[name])


def make_node(type_key: str, **fields: object) -> Attrs:
    if type_key in {"DictAttrs", "ir.DictAttrs"}:
        return Attrs(fields)
    if type_key != "attrs.TestAttrs":
        raise not_offered(f"tvm.ir.make_node({type_key!r})")
    if "name" not in fields or not fields.keys() <= {"name", "padding", "axis"}:
        raise error("bad-input", f"{type_key} cannot have {list(fields)}", "give name, and perhaps padding and axis")
    return Attrs({"axis": 10, "padding": (0, 0), **fields})
