"""`tvm.relay.testing`"""

from collections.abc import Callable

from isomorph.compat._alias import refuse_other_names
from isomorph.ir import Expr, Function, Module
from isomorph.transform import infer_types

__getattr__ = refuse_other_names(__name__)


def run_opt_pass(expr: Expr, opt_pass: Callable[[Module], Module], import_prelude: bool = False) -> Expr:
    mod = Module.from_expr(expr)
    if import_prelude:
        mod.import_prelude()
    main: Function = opt_pass(infer_types(mod))["main"]
    return main if isinstance(expr, Function) else main.body


def run_infer_type(expr: Expr) -> Expr:
    return run_opt_pass(expr, infer_types)
