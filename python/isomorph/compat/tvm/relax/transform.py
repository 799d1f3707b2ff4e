"""`tvm.relax.transform`"""

from isomorph import transform as _passes
from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.relay.transform import DeadCodeElimination, EliminateCommonSubexpr, FoldConstant, LambdaLift
from isomorph.compat.tvm.transform import pass_maker

__getattr__ = refuse_other_names(__name__)

DecomposeOpsForInference = pass_maker("DecomposeOpsForInference", _passes.inline_composites)
LegalizeOps = pass_maker("LegalizeOps", _passes.inline_composites)
Normalize = pass_maker("Normalize", _passes.normalize)
