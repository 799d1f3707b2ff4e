"""`tvm.relax.frontend.onnx`"""

import re

import isomorph
from isomorph import ir
from isomorph._options import Shapes, Source
from isomorph.compat._alias import refuse_other_names
from isomorph.transform import Mutator

__getattr__ = refuse_other_names(__name__)


class _SanitizeInputs(Mutator):
    def __init__(self, inputs: list[ir.Var]) -> None:
        self._inputs = set(inputs)

    def visit_var(self, var: ir.Var) -> ir.Var | None:
        name = re.sub(r"^(?![^\W\d])", "input_", var.name_hint.replace(".", "_"))
        return ir.Var(name, var.type_annotation) if var in self._inputs else None


class _LiftWeights(Mutator):
    def __init__(self) -> None:
        self.weights: dict[ir.Var, ir.Constant] = {}

    def visit_constant(self, constant: ir.Constant) -> ir.Var | None:
        if constant.data.size < 2 or constant.data.dtype.kind != "f":
            return None
        weight = ir.Var(f"weight_{len(self.weights)}", constant.checked_type)
        self.weights[weight] = constant
        return weight


def _unwrap_lone_output(body: ir.Expr) -> ir.Expr:
    match body:
        case ir.Let(result=ir.Var(type_annotation=ir.TupleType(fields=[only]))):
            output = ir.Var("output", only)
            return ir.Let.block([*body.bindings, ir.Binding(output, body.result[0])], output)
    return body


def from_onnx(
    model: Source,
    shape_dict: Shapes | None = None,
    dtype_dict: object = "float32",
    opset: int | None = None,
    keep_params_in_input: bool = False,
    sanitize_input_names: bool = True,
) -> ir.Module:
    """The file's own types and opset always hold, whatever `dtype_dict` and `opset` say."""
    mod = isomorph.from_onnx(model, shape_dict)
    main: ir.Function = mod["main"]
    input_count = len(main.params)
    main = main.replace(body=_unwrap_lone_output(main.body))
    if sanitize_input_names:
        main = _SanitizeInputs(main.params).visit(main)
    if keep_params_in_input:
        lifter = _LiftWeights()
        body = lifter.visit(main.body)
        attrs = {"num_input": input_count, "params": list(lifter.weights.values())}
        main = main.replace(params=[*main.params, *lifter.weights], body=body, attrs=attrs)
    mod["main"] = main
    return mod
