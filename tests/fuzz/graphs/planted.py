"""Shows that the fuzzer has teeth: plants one bug at a time in a copy of the tree, and fuzzes that."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .trial import try_case

ROOT = Path(__file__).resolve().parents[3]
COPY = ROOT / "build/planted"
MOST_GRAPHS = 2000

# Each is a file of src/, some text in it, and what replaces that.
BUGS = {
    "two transposes are joined in the wrong order": (
        "optimise/simplify_graph.cpp",
        "outer->axes) axes.push_back(inner->axes[axis])",
        "inner->axes) axes.push_back(outer->axes[axis])",
    ),
    "a scale goes into the weights but not the bias": (
        "optimise/linear_rules.cpp",
        "layer->bias = apply(op, {layer->bias, scaled->constant});",
        "{}",
    ),
    "codes are padded with 0, not their zero point": (
        "optimise/quantization.cpp",
        "operands[1] = reshape(x->zero, {});",
        "operands[1] = scalar(x->codes.dtype(), 0);",
    ),
    "attention loses the scale of its queries": ("optimise/raise_attention.cpp", "scale *= factor;", ""),
    "a value of one branch is reused in the other": (
        "optimise/common_subexpressions.cpp",
        "available_.erase(key);",
        "(void)key;",
    ),
    "Winograd lets a large value spoil results that cannot see it": (
        "kernels/tuned/winograd_guard.cpp",
        "least / apply(Op::sqrt, {squares})",
        "constant(DType::f32, 0) + HUGE_VAL",
    ),
    "whole weights are scaled and joined, and large shifts with them": (
        "optimise/linear_rules.cpp",
        "is_large(bias) || is_large(shift)) return false;",
        "is_large(bias) || is_large(shift)) return true;",
    ),
    "joined layers give infinity for NaN": (
        "optimise/linear_rules.cpp",
        "spoils_infinities ? sums + sums * 0 : sums",
        "sums",
    ),
    "the steps after a sum flush denormals": (
        "kernels/tuned/contraction.cpp",
        "fused.epilogue(at, problem.sum);",
        """map_nodes(fused.epilogue(at, problem.sum), [](const Expr& x) {
          return x.dtype() == DType::f32 ? select(apply(Op::abs, {x}) < 0x1p-126, 0, x) : x; });""",
    ),
    "a 16-bit float is rounded for its casts, but not for its other readers": (
        "optimise/halves.cpp",
        "!can_widen(call) || is_explicit_cast(*call) || is_threshold(*call, type)",
        "!can_widen(call)",
    ),
    "staged bytes are padded with 0, not their zero point": (
        "kernels/tuned/source.cpp",
        "part.zero_point.defined() ? part.zero_point : constant(DType::f32, 0)",
        "constant(DType::f32, 0)",
    ),
    "a dilated depthwise filter skips a row too many": (
        "kernels/tuned/borders.cpp",
        "ceil_div(slide.source.extent + slide.pad - low * slide.stride, slide.dilation)",
        "(slide.source.extent + slide.pad - low * slide.stride) / slide.dilation",
    ),
    "the exponential is off in the fourth digit": (
        "kernels/maths/exponential.cpp",
        "0.499991506",
        "0.501991506",
    ),
    "the last part of a run of tasks is dropped": (
        "kernels/loop_nest.cpp",
        "grid.push_back(ceil_div(axis.extent(), run * unit));",
        "grid.push_back(max(axis.extent() / (run * unit), 1));",
    ),
    "a buffer is reused by the kernel that last reads it": (
        "runtime/arena_plan.cpp",
        "buffer.last >= now",
        "buffer.last > now",
    ),
}


def copy_tree():
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    shutil.rmtree(COPY, ignore_errors=True)
    for name in tracked:
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, COPY / name)
    (COPY / ".venv").symlink_to(ROOT / ".venv")
    subprocess.run(["cmake", "--preset", "default"], cwd=COPY, check=True, stdout=subprocess.DEVNULL)


def first_failure():
    subprocess.run(
        ["ninja", "--quiet", "-C", "build/default", "python_package"], cwd=COPY, check=True, stdout=subprocess.DEVNULL
    )
    command = [sys.executable, "-m", __package__, "--graphs", str(MOST_GRAPHS), "--first-failure"]
    printed = subprocess.run(
        command, cwd=COPY, env=os.environ | {"PYTHONPATH": "python"}, stdout=subprocess.PIPE, text=True
    )
    found = re.search(r"graphs failed: \[(\d+)\]", printed.stdout)
    return int(found[1]) if found else None


def main():
    copy_tree()
    missed = 0
    for bug, (name, right, wrong) in BUGS.items():
        file = COPY / "src" / name
        text = file.read_text()
        assert text.count(right) == 1, f"{name} has changed: plant this bug anew"
        file.write_text(text.replace(right, wrong))
        seed = first_failure()
        file.write_text(text)
        is_found = seed is not None and not try_case(seed).complaint  # Without the bug, that graph must pass.
        missed += not is_found
        print(f"{f'found by graph {seed}' if is_found else 'missed':20} {bug}", flush=True)
    return missed > 0


if __name__ == "__main__":
    sys.exit(main())
