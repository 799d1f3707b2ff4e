"""`tvm.relax`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm._operators import const
from isomorph.compat.tvm.relax import frontend, pipeline, transform
from isomorph.compat.tvm.relax._vm import Executable, VirtualMachine, build
from isomorph.compat.tvm.relax.pipeline import get_default_pipeline, get_pipeline
from isomorph.ir import Call, Constant, Expr, Function, GlobalVar, If, Tuple, TupleGetItem, Var

__getattr__ = refuse_other_names(__name__)
