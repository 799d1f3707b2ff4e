"""Apache TVM's side of bench/identity.py. It runs in an environment of its own, and prints JSON."""

import json
import sys
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from bench.measure import seconds_of


def flat_bindings(count: int) -> Any:
    matrix = relax.TensorType([2, 3], "float32")
    x = last = relax.Var("x", matrix)
    bindings = []
    for _ in range(count):
        value, last = relax.op.add(last, x), relax.Var("v", matrix)
        bindings.append(relax.VarBinding(last, value))
    return relax.Function([x], relax.SeqExpr([relax.BindingBlock(bindings)], last), matrix)


def main(count: int, rounds: int) -> None:
    left, right = flat_bindings(count), flat_bindings(count)
    verdicts: list[bool] = []
    seconds = {
        "hash": min(seconds_of(lambda: tvm_ffi.structural_hash(left)) for _ in range(rounds)),
        "compare": min(
            seconds_of(lambda: verdicts.append(tvm_ffi.structural_equal(left, right))) for _ in range(rounds)
        ),
    }
    if not all(verdicts):
        sys.exit("two copies of one program differ")
    print(json.dumps([tvm.__version__, seconds]))


main(*map(int, sys.argv[1:]))
