"""`tvm.relay.transform`"""

from isomorph import transform as _passes
from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.transform import pass_maker

__getattr__ = refuse_other_names(__name__)

DeadCodeElimination = pass_maker("DeadCodeElimination", _passes.remove_dead_code)
EliminateCommonSubexpr = pass_maker("EliminateCommonSubexpr", _passes.merge_common_subexpressions)
FoldConstant = pass_maker("FoldConstant", _passes.fold_constants)
InferType = pass_maker("InferType", _passes.infer_types)
LambdaLift = pass_maker("LambdaLift", _passes.lift_lambdas)
RemoveUnusedFunctions = pass_maker("RemoveUnusedFunctions", _passes.remove_unused_functions)
ToANormalForm = pass_maker("ToANormalForm", _passes.normalize)
