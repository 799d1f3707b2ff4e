"""`tvm.relay`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm._operators import const, reshape
from isomorph.compat.tvm.relay import analysis, nn, op, prelude, testing, transform
from isomorph.ir import (
    Call,
    Clause,
    Constant,
    Constructor,
    Expr,
    Function,
    FuncType,
    GlobalTypeVar,
    GlobalVar,
    If,
    IncompleteType,
    Let,
    Match,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternVar,
    PatternWildcard,
    RefCreate,
    RefRead,
    RefType,
    RefWrite,
    ScopeBuilder,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    TypeCall,
    TypeData,
    TypeKind,
    TypeRelation,
    TypeVar,
    Var,
    var,
)
from isomorph.ir.op import add, divide, equal, exp, less, log, multiply, sigmoid, sqrt, subtract, sum, tanh
from isomorph.ir.op import astype as cast
from isomorph.ir.op import concat as concatenate
from isomorph.ir.op import permute_dims as transpose

__getattr__ = refuse_other_names(__name__)
