"""A maker of seeded single nodes for each imported operator. `./dev bench layers` races them against ONNX Runtime."""

import re
import subprocess
from pathlib import Path

from bench.layers import classical, microsoft, standard
from bench.layers.draw import Maker

COMMAND = Path(__file__).resolve().parents[2] / "build/default/isomorph"

Operator = tuple[str, str]
"""A domain and a name."""

MAKERS: dict[Operator, Maker] = {
    (domain, name): maker
    for domain, table in [("ai.onnx", standard), ("ai.onnx.ml", classical), ("com.microsoft", microsoft)]
    for names, maker in table.MAKERS.items()
    for name in names.split()
}

UNRACED: dict[Operator, str] = {
    (domain, name): reason
    for reason, domain, names in [
        ("it is folded when compiling", "ai.onnx", "Constant"),
        ("ONNX Runtime lacks it", "ai.onnx", "DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp"),
        ("ONNX Runtime lacks it", "ai.onnx", "Pack SwiGLU Unpack"),
        ("ONNX Runtime has it only with AVX-512", "com.microsoft", "MatMulFpQ4"),
        ("ONNX Runtime lacks it", "ai.onnx.preview", "FlexAttention"),
        ("ONNX Runtime lacks it", "ai.onnx.preview.training", "Adagrad Adam Momentum"),
        ("ONNX Runtime inserts it between devices", "ai.onnx", "MemcpyFromHost MemcpyToHost"),
        ("ONNX Runtime needs its caches bound to its outputs", "com.microsoft", "SparseAttention"),
        ("ONNX Runtime takes the sparse matrix as a feed, and we do not", "com.microsoft", "SparseToDenseMatMul"),
    ]
    for name in names.split()
}


def imported_operators(command: Path = COMMAND) -> list[Operator]:
    """As the product lists them."""
    page = subprocess.run([command, "inspect", "--operators"], check=True, capture_output=True, text=True).stdout
    sections = re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    return [(domain, name) for domain, rows in sections for name in re.findall(r"^\| (\w+) \| \d", rows, re.MULTILINE)]
