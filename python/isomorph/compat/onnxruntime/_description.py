"""Models, their inputs and their outputs, as ONNX Runtime describes them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from isomorph import ValueInfo, _core

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


@dataclass
class NodeArg:
    name: str
    type: str
    """Such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""
    shape: list[int | str | None]

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
    graph_description: str = ""


# ONNX spells other types as NumPy and ml_dtypes do, but with no underscore.
ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string", "float4_e2m1fn": "float4e2m1"}


def onnx_name(dtype: np.dtype[Any]) -> str:
    return ONNX_NAMES.get(dtype.name, dtype.name.replace("_", ""))


def dtype_of(element_type: "int | DTypeLike") -> np.dtype[Any]:
    """Of a NumPy type, or of a number in ONNX's TensorProto.DataType."""
    return _core.dtype_numbered("ONNX", element_type) if isinstance(element_type, int) else np.dtype(element_type)


def type_of(value: Any) -> str:
    """As ONNX Runtime spells it. The maps that models give hold floats, and an empty sequence is taken to."""
    if isinstance(value, list):
        return f"seq({type_of(value[0] if value else np.float32())})"
    if isinstance(value, dict):
        return f"map({'string' if any(isinstance(key, str) for key in value) else 'int64'},tensor(float))"
    return f"tensor({onnx_name(value.dtype)})"


def type_text(declared: "_core.DeclaredType") -> str:
    kind, element_type, content = declared
    parts = [onnx_name(dtype_of(element_type))] if element_type else []
    return f"{kind}({','.join([*parts, *map(type_text, content)])})"


def node_arg(value: ValueInfo, declared: "dict[str, _core.DeclaredType]") -> NodeArg:
    if (value.kind != "tensor" or value.optional) and value.name in declared:
        text = type_text(declared[value.name])
    else:
        tensor = f"tensor({onnx_name(value.dtype)})"
        text = f"seq({tensor})" if value.kind == "sequence" else tensor
    return NodeArg(value.name, text, list(value.shape or ()))
