"""The cost of structural identity: how it grows with depth, and how it compares with Apache TVM's.

usage: python -m bench.identity TVM_PYTHON, where TVM_PYTHON is an interpreter that has requirements/tvm.txt.
"""

import json
import subprocess
import sys
from collections.abc import Callable

from bench.measure import seconds_of
from bench.report import Table
from isomorph import ir

SMALL, LARGE, ROUNDS = 100_000, 1_000_000, 3


def nested_calls(count: int) -> ir.Function:
    x = ir.var("x", shape=(2, 3))
    body: ir.Expr = x
    for _ in range(count):
        body = ir.op.exp(body)
    return ir.Function([x], body)


def flat_bindings(count: int) -> ir.Function:
    """The same program as in bench/identity_tvm.py."""
    matrix = ir.TensorType((2, 3))
    x = last = ir.Var("x", matrix)
    bindings = []
    for _ in range(count):
        value, last = last + x, ir.Var("v", matrix)
        bindings.append(ir.Binding(last, value))
    return ir.Function([x], ir.Let.block(bindings, last), matrix)


def measure(make: Callable[[int], ir.Function], count: int) -> dict[str, float]:
    """The best time of each operation."""
    terms = [make(count), make(count)]
    if not ir.structural_equal(terms[0], terms[1]):
        sys.exit("two copies of one program differ")
    operations: dict[str, Callable[[], object]] = {
        "hash": lambda: ir.structural_hash(terms[0]),
        "compare": lambda: ir.structural_equal(terms[0], terms[1]),
        "print": lambda: str(terms[0]),
    }
    seconds = {name: min(seconds_of(operation) for _ in range(ROUNDS)) for name, operation in operations.items()}
    return seconds | {"free": min(seconds_of(terms.pop) for _ in range(2))}


def main(tvm_python: str) -> None:
    small, large = measure(nested_calls, SMALL), measure(nested_calls, LARGE)
    table = Table("Nested calls", f"{SMALL:,} (s)", f"{LARGE:,} (s)", "Growth")
    for name in small:
        table.add(name, f"{small[name]:.4f}", f"{large[name]:.4f}", f"{large[name] / small[name]:.1f}")

    ours = measure(flat_bindings, LARGE)
    command = [tvm_python, "-m", "bench.identity_tvm", str(LARGE), str(ROUNDS)]
    version, theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    table = Table(f"{LARGE:,} bindings", "isomorph (s)", f"TVM {version} (s)", "Speed-up")
    for name, seconds in theirs.items():
        table.add(name, f"{ours[name]:.3f}", f"{seconds:.3f}", f"{seconds / ours[name]:.1f}")


main(sys.argv[1])
