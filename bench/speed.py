"""Latency against the faster peer, and each result's distance from the reference."""

import math
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from bench import accuracy, models
from bench.engines import ENGINES, ONNX_RUNTIME, OPENVINO, OURS, Feeds, Run
from bench.measure import race
from bench.report import Table


@dataclass(frozen=True)
class Result:
    case: str
    threads: int
    seconds: dict[str, float]
    errors: dict[str, float]
    is_right: bool

    @property
    def speed(self) -> float:
        """Over the faster of the peers that give a result of the right shape, without NaN."""
        peers = [engine for engine in self.seconds if engine != OURS and math.isfinite(self.errors[engine])]
        return min(self.seconds[engine] for engine in peers) / self.seconds[OURS]


def open_engines(name: str, feeds: Feeds, threads: int) -> dict[str, Run]:
    runs = {}
    for engine, open_engine in ENGINES.items():
        try:
            run = open_engine(models.model_path(name), feeds, threads)
            run(feeds)
            runs[engine] = run
        except RuntimeError:
            if engine != OPENVINO:
                raise
            print(f"{engine} refuses {name}", file=sys.stderr)
    return runs


def race_model(name: str, threads: int, rounds: int) -> Iterator[Result]:
    for case, feeds in models.cases(name).items():
        expected = accuracy.reference(models.model_path(name))(feeds)
        runs = open_engines(name, feeds, threads)
        outputs = {engine: list(run(feeds)) for engine, run in runs.items()}
        errors = {engine: accuracy.error(results, expected) for engine, results in outputs.items()}
        is_right = accuracy.is_right(name, outputs[OURS], expected, outputs[ONNX_RUNTIME])
        seconds = dict(zip(runs, race([partial(run, feeds) for run in runs.values()], rounds), strict=True))
        label = name if case == "default" else f"{name} {case}"
        yield Result(label, threads, seconds, errors, is_right)


def speed_table(names: list[str], thread_counts: list[int], rounds: int) -> tuple[Table, list[Result]]:
    table = Table("Model", "Threads", *(f"{engine} ms" for engine in ENGINES), "Speed", "Our error", "Peers' error")
    results: list[Result] = []
    for threads in thread_counts:
        speeds = []
        for result in (result for name in names for result in race_model(name, threads, rounds)):
            times = [
                f"{result.seconds[engine] * 1e3:.2f}" if engine in result.seconds else "refused" for engine in ENGINES
            ]
            ours = f"{result.errors[OURS]:.0e}" + ("" if result.is_right else " WRONG")
            peers = max(error for engine, error in result.errors.items() if engine != OURS)
            table.add(result.case, str(threads), *times, f"{result.speed:.2f}", ours, f"{peers:.0e}")
            results.append(result)
            speeds.append(result.speed)
        table.add("**Geometric mean**", str(threads), "", "", "", f"{statistics.geometric_mean(speeds):.2f}", "", "")
    return table, results
