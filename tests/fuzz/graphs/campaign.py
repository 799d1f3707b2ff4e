"""Tries a range of seeds, and keeps the score."""

import json
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import onnx

from isomorph.testing import rewrite_names

from .generate import generate
from .shrink import shrink
from .trial import GENERATOR, OPTIONS, guard_of, try_case


@dataclass
class Tally:
    graphs: int = 0
    failures: list = field(default_factory=list)
    rewrites: Counter = field(default_factory=lambda: Counter(dict.fromkeys(rewrite_names(), 0)))  # In how many graphs.
    verdicts: Counter = field(default_factory=Counter)

    def add(self, seed, report):
        self.graphs += 1
        self.failures += [seed] if report.complaint else []
        self.rewrites.update(report.rewrites.keys())
        self.verdicts.update(report.verdicts)

    def __str__(self):
        lines = ["Graphs in which each rewrite or generator fired:"]
        lines += [f"{count:8} {name}" for name, count in self.rewrites.most_common()]
        lines += ["Calls in which ONNX Runtime:"]
        lines += [f"{count:8} {verdict}" for verdict, count in self.verdicts.most_common()]
        return "\n".join([*lines, f"{len(self.failures)} of {self.graphs} graphs failed: {self.failures}"])


def shrunk(seed, report):
    """The smallest case found that fails on the same engine, in the same way, and its report."""

    def fails(case):
        nonlocal report
        attempt = try_case(seed, case, (report.engine,))
        is_alike = attempt.engine == report.engine and (attempt.complaint or "")[:4] == report.complaint[:4]
        report = attempt if is_alike else report
        return is_alike

    return shrink(generate(seed), fails), report


def record(seed, report, folder):
    """Shrinks and saves a failure, and gives its account."""
    if report.engine == GENERATOR:
        return f"seed {seed}, while growing the graph: {report.complaint}"
    case, report = shrunk(seed, report)
    folder = folder / str(seed)
    folder.mkdir(parents=True, exist_ok=True)
    model = case.model()
    onnx.save(model, folder / "model.onnx")
    for call, feeds in enumerate(case.feeds):
        np.savez(folder / f"inputs-{call}.npz", **feeds)
    for weights in [w for w in model.graph.initializer if np.prod(w.dims) > 8]:
        model.graph.initializer.remove(weights)
        model.graph.input.append(onnx.helper.make_tensor_value_info(weights.name, weights.data_type, weights.dims))
    setting = json.dumps(case.options | OPTIONS.get(report.engine, {}) | {"ISOMORPH_GUARD": guard_of(seed)})
    return f"seed {seed}, {report.engine}: {report.complaint}\n{folder} {setting}\n{onnx.printer.to_text(model.graph)}"
